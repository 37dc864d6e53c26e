{{range .Operands -}}
apiVersion: v1
kind: Namespace
metadata: {name: openshift-{{.Name}}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: installer-sa, namespace: openshift-{{.Name}}}
---
{{end -}}
apiVersion: v1
kind: Namespace
metadata: {name: openshift-kni-infra}
---
apiVersion: v1
kind: Namespace
metadata: {name: openshift-machine-config-operator}
---
# This role may ask for a certificate. It does not get the request approved.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: system-bootstrap-node-bootstrapper}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-bootstrapper"}
subjects: [{kind: ServiceAccount, name: node-bootstrapper, namespace: openshift-machine-config-operator}]
---
{{range .Operands -}}
apiVersion: operator.openshift.io/v1
kind: {{.Kind}}
metadata: {name: cluster}
spec: {managementState: Managed}
status:
  latestAvailableRevision: 1
  nodeStatuses: [{{range $.Masters}}{nodeName: {{.Name}}}, {{end}}]
---
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: {{.Name}}}
spec: {}
---
{{end -}}
apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: {name: version}
spec: {clusterID: {{.ClusterID}}, channel: stable-4.17}
status:
  availableUpdates: null
  desired: {version: {{.Release}}, image: lab.invalid/release}
  history:
  - {state: Completed, version: {{.Release}}, image: lab.invalid/release, verified: false, startedTime: "{{.Now}}", completionTime: "{{.Now}}"}
  observedGeneration: 1
  versionHash: lab
---
apiVersion: config.openshift.io/v1
kind: Infrastructure
metadata: {name: cluster}
spec: {platformSpec: {type: BareMetal}}
status:
  apiServerInternalURI: {{.API}}
  apiServerURL: {{.API}}
  controlPlaneTopology: {{.Topology}}
  infrastructureName: lab-{{slice .ClusterID 0 5}}
  infrastructureTopology: {{.Topology}}
  platform: BareMetal
  platformStatus: {type: BareMetal, baremetal: {apiServerInternalIP: {{.VIP}}, apiServerInternalIPs: [{{.VIP}}]}}
---
apiVersion: config.openshift.io/v1
kind: Network
metadata: {name: cluster}
spec: {networkType: OVNKubernetes, serviceNetwork: [172.30.0.0/16]}
status: {networkType: OVNKubernetes, serviceNetwork: [172.30.0.0/16]}
