package doctor

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var runtimePrefix = regexp.MustCompile(`^\d{4}-\S+ std(out|err) [FP] ?`)

// summarizeLog returns the line that says why a program ended. A stack trace may follow that.
func summarizeLog(tail string) string {
	last := ""
	for _, line := range slices.Backward(strings.Split(tail, "\n")) {
		line = strings.TrimSpace(runtimePrefix.ReplaceAllString(line, ""))
		var entry struct{ Level, Msg, Error string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg != "" {
			line = strings.TrimSuffix(entry.Msg+": "+entry.Error, ": ")
		}
		if entry.Level == "fatal" || entry.Level == "panic" || strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "Error: ") {
			last = line
			break
		}
		if last == "" {
			last = line
		}
	}
	return fmt.Sprintf("%.300s", last)
}
