# kubeadm, kubespray or openshift.
variant: kubeadm

# Required: the image's full name, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
# Such as [{name: registry}].
imagePullSecrets: []

# Variables for both pods: ETCD_RESTORE_TO, ETCD_RESTORE_RECIPIENT and that of any other flag. They are kept in a Secret.
# A bucket is refused unless there is a recipient, or ETCD_RESTORE_UNENCRYPTED is true.
settings: {}
# A Secret of your own with more variables, such as the bucket's credentials. Its values win.
existingSecret: ""

backup:
  schedule: "17 * * * *"
  suspend: false
  # Less than the time between backups, so that a stuck backup cannot delay the next.
  activeDeadlineSeconds: 2700
  # A drill needs as much memory as etcd does.
  resources:
    requests: {cpu: 500m, memory: 192Mi}

follow:
  enabled: false
  # A second replica is safe, and keeps recording while the first moves to another master.
  replicas: 1
  # A port of the master itself, for /healthz and /metrics.
  port: 9779
  resources:
    requests: {cpu: 100m, memory: 256Mi}
