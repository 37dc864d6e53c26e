# A backup never calls the API, so this account has no role there and no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: etcd-restore
automountServiceAccountToken: false
