// Package simulation runs the real commands, with their surveys, plans, engine and shell scripts, against simulated
// masters under random faults. Time is simulated too, so a run takes a fraction of a second. docs/testing.md describes it.
package simulation
