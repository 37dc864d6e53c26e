apiVersion: apps/v1
kind: Deployment
metadata:
  name: etcd-follow
  namespace: etcd-restore
spec:
  # A second replica is safe, and keeps recording while this one moves to another master.
  replicas: 1
  # The old pod holds the host's port. The new one reads the missed writes from etcd.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: etcd-follow}
  template:
    metadata:
      labels: {app.kubernetes.io/name: etcd-follow}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9779"}
    spec:
      serviceAccountName: etcd-restore
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-cluster-critical
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
            - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: node-role.kubernetes.io/master, operator: Exists}
      # Kubernetes compacts every five minutes, so the default wait of five would leave a gap.
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
        # SELinux stops an ordinary container from reading the host's files.
        seLinuxOptions: {type: spc_t}
      containers:
      - name: follow
        image: etcd-restore
        imagePullPolicy: IfNotPresent
        args: [follow, --local, --listen, ":9779"]
        envFrom:
        - secretRef: {name: etcd-restore}
        env:
        - {name: ETCD_RESTORE_HOST_ROOT, value: /host}
        ports:
        - {name: metrics, containerPort: 9779}
        # A restart would not fix an outage, and would lose what waits in memory. So health decides only readiness.
        readinessProbe:
          httpGet: {path: /healthz, port: metrics}
          periodSeconds: 5
        livenessProbe:
          httpGet: {path: /metrics, port: metrics}
          timeoutSeconds: 10
          failureThreshold: 6
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests: {cpu: 100m, memory: 256Mi}
        volumeMounts:
        # /host has what it takes to rebuild a master: the static pods' files and the kubelet's settings.
        - {name: etc, mountPath: /host/etc, readOnly: true}
        # Without the propagation, this mount would keep other pods' volumes from being released.
        - {name: kubelet, mountPath: /host/var/lib/kubelet, readOnly: true, mountPropagation: HostToContainer}
        # This is for --cacert, --cert and --key.
        - {name: kubernetes, mountPath: /etc/kubernetes, readOnly: true}
        - {name: scratch, mountPath: /tmp}
      volumes:
      - name: etc
        hostPath: {path: /etc, type: Directory}
      - name: kubelet
        hostPath: {path: /var/lib/kubelet, type: Directory}
      - name: kubernetes
        hostPath: {path: /etc/kubernetes, type: Directory}
      - name: scratch
        emptyDir: {}
