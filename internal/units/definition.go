package units

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/launch"
)

// definition is the [Service] sections of a unit and its drop-ins together.
type definition struct {
	// values has each setting's assignments since the last empty one, which resets it.
	values     map[string][]string
	specifiers map[string]string
}

func (d definition) add(settings []setting) {
	for _, s := range settings {
		if s.value == "" {
			delete(d.values, s.name)
		} else {
			d.values[s.name] = append(d.values[s.name], s.value)
		}
	}
}

func specifiersOf(name string) map[string]string {
	short := strings.TrimSuffix(name, ".service")
	prefix, instance, _ := strings.Cut(short, "@")
	specifiers := map[string]string{"%%": "%", "%n": name, "%N": short, "%p": prefix, "%i": instance, "%S": "/var/lib", "%E": "/etc", "%t": "/run", "%L": "/var/log"}
	// In upper case, dashes and escapes are decoded.
	if !strings.ContainsAny(instance, `-\`) {
		specifiers["%I"] = instance
	}
	return specifiers
}

var specifier = regexp.MustCompile(`%[%a-zA-Z]`)

func (d definition) expand(text string) string {
	return specifier.ReplaceAllStringFunc(text, func(written string) string {
		if value, isKnown := d.specifiers[written]; isKnown {
			return value
		}
		return launch.Unknown(written)
	})
}

func (d definition) mentions(specifiers ...string) bool {
	for _, values := range d.values {
		if slices.ContainsFunc(specifier.FindAllString(strings.Join(values, " "), -1), func(s string) bool { return slices.Contains(specifiers, s) }) {
			return true
		}
	}
	return false
}

// last returns the value of a setting that has only one.
func (d definition) last(name string) string {
	values := d.values[name]
	if len(values) == 0 {
		return ""
	}
	return d.expand(values[len(values)-1])
}

// words returns those of a setting that is a list.
func (d definition) words(name string) (words []string) {
	for _, value := range d.values[name] {
		split, err := splitWords(value, unescapeLikeC)
		if err != nil {
			split = split[:len(split)-1] // systemd ignores the line from the open quote on.
		}
		for _, word := range split {
			words = append(words, d.expand(word))
		}
	}
	return words
}

// variables returns those that the unit itself sets.
func (d definition) variables() map[string]string {
	variables := map[string]string{}
	if state := d.words("StateDirectory"); len(state) == 1 {
		variables["STATE_DIRECTORY"] = "/var/lib/" + state[0]
	}
	for _, word := range d.words("Environment") {
		if name, value, assigns := strings.Cut(word, "="); assigns && variableName.MatchString(name) {
			variables[name] = value
		}
	}
	return variables
}

func (d definition) isolation() string {
	for _, name := range []string{"RootDirectory", "RootImage", "BindPaths", "TemporaryFileSystem", "NetworkNamespacePath"} {
		if d.last(name) != "" {
			return name
		}
	}
	for _, name := range []string{"DynamicUser", "PrivateNetwork"} {
		value := strings.ToLower(d.last(name))
		if on, _ := strconv.ParseBool(value); on || slices.Contains([]string{"yes", "y", "on"}, value) {
			return name
		}
	}
	return ""
}
