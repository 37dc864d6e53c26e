// Package changelog tests follow, and restores to a point in time, against real etcd servers.
package changelog
