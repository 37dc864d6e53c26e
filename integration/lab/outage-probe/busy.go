package main

import (
	"fmt"
	"os"
)

// machineBusy returns the seconds that all cores together have worked since the machine started.
func machineBusy() (float64, error) {
	const ticksASecond = 100 // Linux fixes this for /proc.
	text, err := os.ReadFile("/proc/stat")
	if err != nil {
		return 0, err
	}
	var user, nice, system, idle, waiting, interrupts, deferred float64
	if _, err := fmt.Sscanf(string(text), "cpu %f %f %f %f %f %f %f", &user, &nice, &system, &idle, &waiting, &interrupts, &deferred); err != nil {
		return 0, fmt.Errorf("read /proc/stat: %w", err)
	}
	return (user + nice + system + interrupts + deferred) / ticksASecond, nil
}
