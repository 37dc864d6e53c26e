// Package lab holds the tests that run etcd-restore against a real kubeadm
// cluster, which the lab script in this folder starts.
//
// They need Linux, root and the build tag "lab": run `make test-lab`. They judge
// by the cluster's own data, never by what etcd-restore says it did.
package lab
