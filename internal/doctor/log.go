package doctor

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

var runtimePrefix = regexp.MustCompile(`^\d{4}-\S+ std(out|err) [FP] ?`)

// summarizeLog returns the last of the most severe lines. A stack trace or shutdown messages often follow the line that says why a program ended.
func summarizeLog(tail string) string {
	summary, gravest := "", 0
	for line := range strings.Lines(tail) {
		line = strings.TrimSpace(runtimePrefix.ReplaceAllString(line, ""))
		var entry struct{ Level, Msg, Error string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg != "" {
			line = strings.TrimSuffix(entry.Msg+": "+entry.Error, ": ")
		}
		gravity := map[string]int{"warn": 1, "error": 1, "fatal": 2, "panic": 2}[entry.Level]
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "Error: ") || strings.Contains(line, "permanently removed") {
			gravity = 2
		}
		if line != "" && gravity >= gravest {
			summary, gravest = line, gravity
		}
	}
	if utf8.RuneCountInString(summary) > 300 {
		return fmt.Sprintf("%.297s...", summary)
	}
	return summary
}
