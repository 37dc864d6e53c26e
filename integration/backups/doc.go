// Package backups tests taking and reading backups, and the program's conduct on a
// terminal, by running the unmodified product against the sandbox.
package backups
