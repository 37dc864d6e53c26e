package simulation

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// unquote is the reverse of shell.Quote.
func unquote(line string) (words []string) {
	var word strings.Builder
	for line += " "; line != ""; {
		switch line[0] {
		case ' ':
			words, line = append(words, word.String()), line[1:]
			word.Reset()
		case '\'':
			var quoted string
			quoted, line, _ = strings.Cut(line[1:], "'")
			word.WriteString(quoted)
		case '\\':
			word.WriteByte(line[1])
			line = line[2:]
		default:
			word.WriteByte(line[0])
			line = line[1:]
		}
	}
	return words
}

// scriptFile is one of the product's .sh files. Every command sends some of them whole, so each is parsed only once.
type scriptFile struct {
	text  string
	block *syntax.Block
}

var (
	scriptFiles   []scriptFile
	scriptFilesMu sync.Mutex
)

const scriptFileStart = "# shellcheck shell=sh\n"

// scriptFileEnd is the next file, or the call that follows the definitions.
var scriptFileEnd = regexp.MustCompile(`\n(` + scriptFileStart + `|\w+ "\$@"|lock_require\n)`)

// scriptFileAt returns the file that a text starts with, and its number.
func scriptFileAt(text string) (int, scriptFile, error) {
	scriptFilesMu.Lock()
	defer scriptFilesMu.Unlock()
	for i, file := range scriptFiles {
		if strings.HasPrefix(text, file.text) {
			return i, file, nil
		}
	}
	text = text[:scriptFileEnd.FindStringIndex(text)[0]+1]
	parsed, err := parse(text)
	if err != nil {
		return 0, scriptFile{}, err
	}
	scriptFiles = append(scriptFiles, scriptFile{text, &syntax.Block{Stmts: parsed.Stmts}})
	return len(scriptFiles) - 1, scriptFiles[len(scriptFiles)-1], nil
}

// parse replaces what the interpreter lacks: a process ID for each script, and files other than standard input.
func parse(text string) (*syntax.File, error) {
	text = strings.ReplaceAll(strings.ReplaceAll(text, "$$", "${process_id}"), " 9<", " <")
	return syntax.NewParser().Parse(strings.NewReader(text), "")
}

// parseScript parses a command's script, with a placeholder for each file, and then puts the files in.
func parseScript(text string) (*syntax.File, error) {
	var short strings.Builder
	blocks := map[string]*syntax.Block{}
	for at := strings.Index(text, scriptFileStart); at >= 0; at = strings.Index(text, scriptFileStart) {
		number, file, err := scriptFileAt(text[at:])
		if err != nil {
			return nil, err
		}
		placeholder := "script_file_" + strconv.Itoa(number)
		fmt.Fprintln(&short, text[:at]+placeholder)
		text, blocks[placeholder] = text[at+len(file.text):], file.block
	}
	parsed, err := parse(short.String() + text)
	if err != nil {
		return nil, err
	}
	syntax.Walk(parsed, func(node syntax.Node) bool {
		if statement, isStatement := node.(*syntax.Stmt); isStatement {
			if call, isCall := statement.Cmd.(*syntax.CallExpr); isCall && len(call.Args) == 1 && blocks[call.Args[0].Lit()] != nil {
				statement.Cmd = blocks[call.Args[0].Lit()]
				return false
			}
		}
		return true
	})
	return parsed, nil
}
