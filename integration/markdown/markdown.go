// Package markdown reads the project's pages, so that tests can hold them to what they say.
package markdown

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

// Line is a line of a page.
type Line struct {
	// Page is a path from the top of the repository, and Anchor that of the last heading.
	Page, Anchor string
	// Language is that of the fenced block that the line is in: "text" if it names none, and "" for prose.
	Language string
	Text     string
}

// Root is the top of the repository.
func Root() string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(here, "../../..")
}

var (
	heading     = regexp.MustCompile(`^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
)

// Read returns the lines of every page at the top and in docs/.
func Read(t testing.TB) (lines []Line) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		files, err := filepath.Glob(filepath.Join(Root(), pattern))
		if len(files) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			lines = append(lines, parse(strings.TrimPrefix(file, Root()+"/"), string(text))...)
		}
	}
	return lines
}

func parse(page, text string) (lines []Line) {
	line := Line{Page: page}
	for line.Text = range strings.SplitSeq(strings.ReplaceAll(text, "\\\n", " "), "\n") {
		language, isFence := strings.CutPrefix(strings.TrimSpace(line.Text), "```")
		switch {
		case isFence && line.Language != "":
			line.Language = ""
		case isFence && language == "":
			line.Language = "text"
		case isFence:
			line.Language = language
		default:
			if title := heading.FindStringSubmatch(line.Text); title != nil && line.Language == "" {
				line.Anchor = strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// Section is a link to the line's heading.
func (l Line) Section() string { return l.Page + "#" + l.Anchor }

// Code returns what a line of prose has in backticks.
func (l Line) Code() []string { return l.find(codeSpan, l.Text) }

// Links returns the targets of a line of prose.
func (l Line) Links() []string { return l.find(link, codeSpan.ReplaceAllString(l.Text, "")) }

func (l Line) find(pattern *regexp.Regexp, text string) (found []string) {
	if l.Language == "" {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
	}
	return found
}
