package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"
)

// parsedFlag is a flag whose Config is the function that reads its value. The library's own flags would
// take no "30d" as a duration, and would read the count 010 as eight.
type parsedFlag[T any] = cli.FlagBase[T, func(string) (T, error), parsedValue[T]]

type durationFlag = parsedFlag[time.Duration]

type parsedValue[T any] struct {
	destination *T
	parse       func(string) (T, error)
}

func (parsedValue[T]) Create(initial T, destination *T, parse func(string) (T, error)) cli.Value {
	*destination = initial
	return parsedValue[T]{destination, parse}
}

func (v parsedValue[T]) Set(text string) (err error) {
	*v.destination, err = v.parse(text)
	return err
}

func (v parsedValue[T]) Get() any              { return *v.destination }
func (v parsedValue[T]) String() string        { return v.ToString(*v.destination) }
func (parsedValue[T]) ToString(value T) string { return fmt.Sprint(value) }

// repeatedFlag is a list whose values may hold commas, at which cli.StringSliceFlag would split them.
type repeatedFlag = cli.FlagBase[[]string, cli.NoConfig, repeatedValue]

type repeatedValue struct{ parsedValue[[]string] }

func (repeatedValue) Create(initial []string, destination *[]string, _ cli.NoConfig) cli.Value {
	return parsedValue[[]string]{}.Create(initial, destination, func(text string) ([]string, error) {
		return append(*destination, text), nil
	})
}

func oneOf(choices ...string) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("%q is not one of: %s", value, strings.Join(choices, ", "))
		}
		return nil
	}
}

// each applies a check to every value of a list.
func each(check func(string) error) func([]string) error {
	return func(values []string) error {
		for _, value := range values {
			if err := check(value); err != nil {
				return err
			}
		}
		return nil
	}
}

var daysOrWeeks = regexp.MustCompile(`\d*\.?\d+[dw]`)

// parseDuration takes a bare number as seconds.
func parseDuration(value string) (time.Duration, error) {
	spelled := value
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		spelled += "s"
	}
	spelled = daysOrWeeks.ReplaceAllStringFunc(spelled, func(part string) string {
		hoursEach := 24.0
		if strings.HasSuffix(part, "w") {
			hoursEach *= 7
		}
		n, _ := strconv.ParseFloat(part[:len(part)-1], 64)
		return strconv.FormatFloat(n*hoursEach, 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(spelled)
	if err != nil || d <= 0 || d > 100*365*24*time.Hour {
		return 0, fmt.Errorf("%q is not a length of time such as 90s, 5m, 12h or 30d", value)
	}
	return d, nil
}

func parseCount(value string) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%q is not a whole number", value)
	}
	return n, nil
}
