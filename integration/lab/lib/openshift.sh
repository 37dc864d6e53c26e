# shellcheck shell=bash
# The OpenShift flavour: its host layout, and its operators around real Kubernetes programs.
# ../openshift holds the program that writes the nodes' files and runs the operators.

OPENSHIFT_CRDS=(
  operator/v1/zz_generated.crd-manifests/{'*_etcds-Default','*_kubeapiservers-Default','*_kubecontrollermanagers','*_kubeschedulers'}
  config/v1/zz_generated.crd-manifests/{'*_clusterversions-Default','*_clusteroperators','*_infrastructures-Default','*_networks'}
)

build_openshift() (
  local sum api crd
  cd "$LIB/../openshift" || exit
  sum=$(find . -type f ! -name '*_test.go' -print0 | sort -z | xargs -0 sha256sum | sha256sum)
  [[ ! -f $OPENSHIFT/source.sum || $(<"$OPENSHIFT/source.sum") != "$sum" ]] || return 0
  type -P go >/dev/null || die "the OpenShift flavour needs Go"
  echo "Building lab-openshift" >&2
  mkdir -p "$OPENSHIFT/crds"
  # shellcheck source=/dev/null
  source ./build.env
  go build -ldflags='-s -w' -o "$OPENSHIFT/lab-openshift" .
  api=$(go list -m -f '{{.Dir}}' github.com/openshift/api)
  for crd in "${OPENSHIFT_CRDS[@]}"; do install -m 644 "$(compgen -G "$api/$crd.crd.yaml")" "$OPENSHIFT/crds"; done
  echo "$sum" >"$OPENSHIFT/source.sum"
)

up_openshift() {
  local master site=(--lab "$LAB" --crds "$OPENSHIFT/crds" --etcd "$LAB_ETCD" --vip "$VIP")
  for master in "${MASTERS[@]}"; do site+=("$master=${IP[$master]}"); done
  on_all make_openshift_master
  "$OPENSHIFT/lab-openshift" render "${site[@]}"
  on_all start_openshift_kubelet
  (run "$OPENSHIFT/lab-openshift" seed "${site[@]}")
  await "the virtual address" operator_kubectl --request-timeout 2s get --raw /readyz
  # The kubelets found no API, then no namespaces for their mirror pods, and would not retry for a minute.
  on_all node systemctl restart kubelet
  on_all await_ready
  mark_masters
  start_operators "${site[@]}"
  rm "$LAB"/master-*/etc/kubernetes/static-pod-resources/etcd-pod-1/first-start.env
  await "the control plane's pods" control_plane_pods_ready
  await "the operators" operators_settled
}

make_openshift_master() {
  local images
  make_rootfs "$1"
  mkdir -m 700 "$LAB/$1/var/lib/etcd"
  write_load_balancer "$1" openshift-kni-infra
  write_decoy "$1" coredns openshift-kni-infra
  write_decoy "$1" mdns-publisher openshift-kni-infra
  write_decoy "$1" apiserver-watcher openshift-kube-apiserver
  boot_with_images "$1"
  mapfile -t images < <("$OPENSHIFT/lab-openshift" images)
  node "$1" ctr -n k8s.io images tag lab.invalid/pause:3.10 "${images[@]}" >/dev/null
}

# write_decoy NODE NAME NAMESPACE writes a static pod that does nothing, and that a restore must leave alone.
write_decoy() {
  cat >"$LAB/$1/etc/kubernetes/manifests/$2.yaml" <<YAML
apiVersion: v1
kind: Pod
metadata: {name: $2, namespace: $3}
spec:
  hostNetwork: true
  terminationGracePeriodSeconds: 2
  containers: [{name: $2, image: "lab.invalid/pause:3.10"}]
YAML
}

start_openshift_kubelet() {
  local etc=$LAB/$1/etc/kubernetes
  cat >"$etc/kubelet.conf" <<YAML
$(kubelet_config KubeletCrashLoopBackOffMax)
authentication: {anonymous: {enabled: false}, x509: {clientCAFile: /etc/kubernetes/kubelet-ca.crt}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
fileCheckFrequency: 1s
rotateCertificates: true
staticPodPath: /etc/kubernetes/manifests
YAML
  echo "KUBELET_NODE_IP=${IP[$1]}" >"$etc/kubelet-env"
  node "$1" systemctl restart kubelet
}

# The annotations are those of nodes on which the machine-config operator has nothing to do.
mark_masters() {
  local config=rendered-master-5f1c0a7e
  operator_kubectl label nodes --all node-role.kubernetes.io/{master,control-plane}= >/dev/null
  operator_kubectl annotate nodes --all \
    machineconfiguration.openshift.io/{state=Done,{current,desired}Config="$config",{desired,lastApplied}Drain="uncordon-$config"} >/dev/null
}

# start_operators ARG... starts them again whenever they end, which they do when their API server goes.
start_operators() {
  mkdir -p "$CGROUP/operators"
  # shellcheck disable=SC2016 # The inner shell expands these.
  (run setsid -f bash -c 'echo $$ >"$0" && while :; do "$@"; sleep 0.1; done' "$CGROUP/operators/cgroup.procs" \
    "$OPENSHIFT/lab-openshift" operate "$@") </dev/null >>"$LAB/operators.log" 2>&1
}

control_plane_pods_ready() {
  local ready
  ready=$(operator_kubectl get pods -A -l revision -o jsonpath='{.items[*].status.conditions[?(@.type=="Ready")].status}' | grep -o True | wc -l)
  ((ready == 4 * LAB_MASTERS))
}

operators_settled() {
  local states
  states=$(operator_kubectl get clusteroperators -o jsonpath='{range .items[*].status.conditions[*]}{.type}={.status}{"\n"}{end}')
  (($(grep -cxE 'Available=True|Progressing=False|Degraded=False' <<<"$states") == 12))
}
