apiVersion: v2
name: etcd-restore
description: Hourly backups of a Kubernetes control plane, and optionally a log of every change
type: application
version: 0.1.0
