// Package changelog tests follow, restores to a point in time, and plain keys, against real etcd servers.
package changelog
