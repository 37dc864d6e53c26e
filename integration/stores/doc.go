// Package stores tests scheduled backups: every kind of store, encryption, retention, drills and metrics.
// The tests need servers and stock programs, so they have the build tag "stores".
package stores
