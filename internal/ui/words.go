package ui

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// some shortens a long list to one line. JSON has the complete list.
func some(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more (-o json lists all)", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func age(t, now time.Time) string {
	if now.Sub(t).Abs() < time.Second {
		return "just now"
	}
	return humanize.RelTime(t, now, "ago", "from now")
}

// group gathers the items' names under each distinct key, in the order in which the keys first come.
func group[T any, K comparable](items []T, split func(T) (key K, name string)) (keys []K, names map[K][]string) {
	names = map[K][]string{}
	for _, item := range items {
		key, name := split(item)
		if _, seen := names[key]; !seen {
			keys, names[key] = append(keys, key), nil
		}
		if name != "" {
			names[key] = append(names[key], name)
		}
	}
	return keys, names
}
