package pkg_test

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite api.txt")

func TestExportedAPIIsAsListed(t *testing.T) {
	got := exportedAPI(t)
	if *update {
		if err := os.WriteFile("api.txt", []byte(strings.Join(got, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile("api.txt")
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, line := range listed {
		if !slices.Contains(got, line) {
			t.Errorf("gone or changed, which breaks its users: %s", line)
		}
	}
	for _, line := range got {
		if !slices.Contains(listed, line) {
			t.Errorf("new: %s\nif it is to be kept for ever, run: go test ./pkg -update", line)
		}
	}
}

// exportedAPI has a line for each name. It reads only the syntax, since checking types would compile etcd.
func exportedAPI(t *testing.T) (lines []string) {
	err := filepath.WalkDir(".", func(path string, _ os.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		ast.FileExports(file)
		ast.Inspect(file, dropParameterNames)
		for _, decl := range file.Decls {
			for _, line := range describe(decl) {
				lines = append(lines, filepath.Dir(path)+": "+line)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(lines)
	return lines
}

// dropParameterNames leaves them free to change, since no caller can depend on one.
func dropParameterNames(node ast.Node) bool {
	if f, ok := node.(*ast.FuncType); ok {
		f.Params, f.Results = unnamed(f.Params), unnamed(f.Results)
	}
	return true
}

func unnamed(fields *ast.FieldList) *ast.FieldList {
	bare := &ast.FieldList{}
	if fields != nil {
		for _, field := range fields.List {
			for range max(1, len(field.Names)) {
				bare.List = append(bare.List, &ast.Field{Type: field.Type})
			}
		}
	}
	return bare
}

func describe(decl ast.Decl) (lines []string) {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		signature := decl.Name.Name + strings.TrimPrefix(types.ExprString(decl.Type), "func")
		if decl.Recv == nil {
			return []string{"func " + signature}
		}
		if receiver := types.ExprString(decl.Recv.List[0].Type); ast.IsExported(strings.TrimPrefix(receiver, "*")) {
			return []string{"func (" + receiver + ") " + signature}
		}
	case *ast.GenDecl:
		for _, spec := range decl.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				lines = append(lines, describeType(spec)...)
			case *ast.ValueSpec:
				lines = append(lines, describeValues(decl.Tok, spec)...)
			}
		}
	}
	return lines
}

func describeType(spec *ast.TypeSpec) []string {
	name := "type " + spec.Name.Name
	structure, ok := spec.Type.(*ast.StructType)
	if !ok {
		return []string{name + " " + types.ExprString(spec.Type)}
	}
	lines := []string{name + " struct"}
	for _, field := range structure.Fields.List {
		kind := types.ExprString(field.Type)
		if field.Tag != nil {
			kind += " " + field.Tag.Value
		}
		if field.Names == nil {
			lines = append(lines, name+" struct, embedded "+kind)
		}
		for _, fieldName := range field.Names {
			lines = append(lines, name+" struct, "+fieldName.Name+" "+kind)
		}
	}
	return lines
}

func describeValues(keyword token.Token, spec *ast.ValueSpec) (lines []string) {
	for i, name := range spec.Names {
		line := keyword.String() + " " + name.Name
		if spec.Type != nil {
			line += " " + types.ExprString(spec.Type)
		}
		if keyword == token.CONST && i < len(spec.Values) {
			line += " = " + types.ExprString(spec.Values[i])
		}
		lines = append(lines, line)
	}
	return lines
}
