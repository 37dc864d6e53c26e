package markdown

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// checkNames reads the untyped constants of checks.go, so that a new check needs no second list.
func checkNames(t *testing.T) (names []string) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(Root(), "internal/checks/checks.go"), nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	ast.Inspect(file, func(node ast.Node) bool {
		if spec, ok := node.(*ast.ValueSpec); ok && spec.Type == nil && len(spec.Values) == 1 {
			if literal, ok := spec.Values[0].(*ast.BasicLit); ok {
				names = append(names, strings.Trim(literal.Value, `"`))
			}
		}
		return true
	})
	return names
}

var (
	checkColumn = regexp.MustCompile(`^ (Check|Fault|doctor says) $`)
	checkInText = regexp.MustCompile("--waive ([a-z][a-z,-]+)|`([a-z][a-z-]+)` (?:fault|finding|warning|check)s?\\b")
	checkInCell = regexp.MustCompile("`([a-z][a-z-]+)`")
)

func TestPagesNameRealChecks(t *testing.T) {
	names, listed := checkNames(t), map[string]bool{}
	column := -1
	for _, line := range Read(t) {
		var named []string
		for _, match := range checkInText.FindAllStringSubmatch(line.Text, -1) {
			named = append(named, strings.Split(match[1]+match[2], ",")...)
		}
		switch cells := strings.Split(line.Text, "|"); {
		case !strings.HasPrefix(line.Text, "|"):
			column = -1
		case column < 0:
			column = slices.IndexFunc(cells, checkColumn.MatchString)
		case column < len(cells):
			for _, name := range line.find(checkInCell, cells[column]) {
				named, listed[name] = append(named, name), true
			}
		}
		for _, name := range named {
			if !slices.Contains(names, name) {
				t.Errorf("%s names the check %s, which does not exist", line.Section(), name)
			}
		}
	}
	for _, name := range names {
		if !listed[name] {
			t.Errorf("no table lists the check %s", name)
		}
	}
}
