apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: etcd-restore
resources: [namespace.yaml, serviceaccount.yaml, cronjob.yaml]
