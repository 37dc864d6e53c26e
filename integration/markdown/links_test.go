package markdown

import (
	"cmp"
	"os"
	"path"
	"strings"
	"testing"
)

func TestLinksResolve(t *testing.T) {
	lines, sections, linked := Read(t), map[string]bool{}, map[string]bool{"README.md": true}
	for _, line := range lines {
		sections[line.Section()] = true
	}
	for _, line := range lines {
		for _, target := range line.Links() {
			if strings.Contains(target, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(target, "#")
			file = path.Join(path.Dir(line.Page), cmp.Or(file, path.Base(line.Page)))
			linked[file] = linked[file] || file != line.Page
			if _, err := os.Stat(path.Join(Root(), file)); err != nil || anchor != "" && !sections[file+"#"+anchor] {
				t.Errorf("%s links to %s, which does not exist", line.Section(), target)
			}
		}
	}
	for _, line := range lines {
		if !linked[line.Page] {
			t.Errorf("no page links to %s", line.Page)
			linked[line.Page] = true
		}
	}
}
