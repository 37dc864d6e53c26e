package internal

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/etcd-restore/etcd-restore/"

// TestImportsPointDown holds the code to the table of packages in the design.
func TestImportsPointDown(t *testing.T) {
	design, err := os.ReadFile("../docs/design.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(design), "| Packages | Job |")
	rowOf := map[string]int{}
	for row, line := range strings.Split(table, "\n| ") {
		packages, _, _ := strings.Cut(line, "|")
		for _, name := range regexp.MustCompile("`(.*?)`").FindAllStringSubmatch(packages, -1) {
			rowOf[name[1]] = row
		}
	}
	listing, err := exec.Command("go", "list", "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "../cmd/...", "../internal/...", module+"pkg/nodes", module+"pkg/snapshot", module+"pkg/staticpods").Output()
	if err != nil {
		t.Fatal(err)
	}
	short := strings.NewReplacer(module+"internal/", "", module, "").Replace
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		importer := short(paths[0])
		if rowOf[importer] == 0 {
			t.Errorf("docs/design.md does not list %s", importer)
		}
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, module) && rowOf[short(imported)] <= rowOf[importer] {
				t.Errorf("%s imports %s, which is not below it", importer, short(imported))
			}
		}
	}
}
