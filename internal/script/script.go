// Package script calls the shell functions that run as root on the masters. Each package keeps its own in one embedded .sh file.
package script

import (
	_ "embed"
	"strings"
)

// File is the text of a .sh file that only defines functions. They may use those of common.sh.
type File string

//go:embed common.sh
var common string

// Call returns a script that calls one of the file's functions with the command's arguments.
func (f File) Call(function string) string {
	return f.Define() + function + ` "$@"`
}

// Function returns the name of the function that a script from Call calls.
func Function(script string) string {
	lastLine := script[strings.LastIndex(script, "\n")+1:]
	name, _, _ := strings.Cut(lastLine, " ")
	return name
}

// Define returns a script that defines the functions, and calls none.
func (f File) Define() string { return common + string(f) }
