package changelog

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	amount = regexp.MustCompile(`^(\d{1,9}(?:\.\d+)?) ?([a-z]+) ?`)
	units  = map[time.Duration]string{
		time.Second: " s sec secs second seconds ", time.Minute: " m min mins minute minutes ", time.Hour: " h hr hrs hour hours ",
		24 * time.Hour: " d day days ", 7 * 24 * time.Hour: " w week weeks ",
	}
	// A zone's abbreviation, such as CST, means different things in different places, so only UTC is taken by name.
	dateAndTime = regexp.MustCompile(`^(?:(\d{4}[-/]\d\d?[-/]\d\d?|today|yesterday)(?:[ t_]|$))?(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)? ?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?(?: utc)?$`)
)

// ParseTime reads a moment as people type it. Without a zone it is in now's, and without a date it is today.
func ParseTime(text string, now time.Time) (time.Time, error) {
	words := strings.ToLower(strings.Join(strings.Fields(text), " "))
	t, ok := parseDate(words, now)
	if span, isRelative := strings.CutSuffix(words, " ago"); isRelative {
		t, ok = parseAgo(span, now)
	}
	if !ok || t.Year() < 2000 {
		return t, fmt.Errorf(`%q is not a time such as "2026-03-01 14:05", 2026-03-01T14:05:30Z or "10m ago"`, text)
	}
	return t, nil
}

func parseAgo(span string, t time.Time) (time.Time, bool) {
	for span != "" {
		match, known := amount.FindStringSubmatch(span), false
		for unit, names := range units {
			if match != nil && strings.Contains(names, " "+match[2]+" ") {
				n, _ := strconv.ParseFloat(match[1], 64) // The pattern has checked it.
				t, known = t.Add(-time.Duration(n*float64(unit))), n*unit.Hours() < 1e6
			}
		}
		if !known {
			return t, false
		}
		span = span[len(match[0]):]
	}
	return t, true
}

func parseDate(words string, now time.Time) (time.Time, bool) {
	match := dateAndTime.FindStringSubmatch(words)
	// A date alone would be its midnight, which is seldom what was meant.
	if match == nil || match[2] == "" {
		return now, false
	}
	date, clock, zone := strings.ReplaceAll(match[1], "/", "-"), match[2], match[3]
	if strings.ContainsAny(zone, "+-") {
		offset, err := time.Parse("-0700", (strings.ReplaceAll(zone, ":", "") + "00")[:5])
		if err != nil {
			return now, false
		}
		_, seconds := offset.Zone()
		now = now.In(time.FixedZone(zone, seconds))
	} else if zone != "" {
		now = now.UTC()
	}
	switch date {
	case "", "today":
		date = now.Format(time.DateOnly)
	case "yesterday":
		date = now.AddDate(0, 0, -1).Format(time.DateOnly)
	}
	if strings.Count(clock, ":") == 1 {
		clock += ":00"
	}
	t, err := time.ParseInLocation("2006-1-2 15:04:05", date+" "+clock, now.Location())
	return t, err == nil
}
