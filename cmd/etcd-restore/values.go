package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

func oneOf(choices ...string) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("%q is not one of: %s", value, strings.Join(choices, ", "))
		}
		return nil
	}
}

func isDuration(value string) error {
	_, err := parseDuration(value)
	return err
}

// parseDuration takes a bare number as seconds.
func parseDuration(value string) (time.Duration, error) {
	spelled := value
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		spelled += "s"
	}
	spelled = daysOrWeeks.ReplaceAllStringFunc(spelled, func(part string) string {
		n, _ := strconv.ParseFloat(part[:len(part)-1], 64)
		return strconv.FormatFloat(n*map[byte]float64{'d': 24, 'w': 7 * 24}[part[len(part)-1]], 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(spelled)
	if err != nil || d <= 0 || d > 100*365*24*time.Hour {
		return 0, fmt.Errorf("%q is not a length of time such as 90s, 5m, 12h or 30d", value)
	}
	return d, nil
}

var daysOrWeeks = regexp.MustCompile(`\d*\.?\d+[dw]`)

func isCount(value string) error {
	if n, err := strconv.Atoi(value); err != nil || n < 0 {
		return fmt.Errorf("%q is not a whole number", value)
	}
	return nil
}
