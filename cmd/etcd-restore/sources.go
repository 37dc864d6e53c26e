package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
)

// valueSeparator joins the values of a list, since a cli.ValueSource returns one string. No variable can hold it.
const valueSeparator = "\x00"

var etcdctlVariables = map[string]string{
	flagEndpoints: "ETCDCTL_ENDPOINTS",
	flagCACert:    "ETCDCTL_CACERT",
	flagCert:      "ETCDCTL_CERT",
	flagKey:       "ETCDCTL_KEY",
	flagUser:      "ETCDCTL_USER",
}

func variableOf(name string) string {
	return "ETCD_RESTORE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// sources lists where a flag that was not typed gets its value, in order of precedence.
func (in *invocation) sources(s *setting) cli.ValueSourceChain {
	isReplaced := func() bool { return in.common.profileReplaces(s.name()) }
	chain := []cli.ValueSource{
		// A variable that is left over in a shell must not redirect a command that names its profile.
		configSource{options: &in.common, key: s.name(), inProfile: true},
		variableSource{name: variableOf(s.name()), lines: s.repeats(), ignored: isReplaced},
		configSource{options: &in.common, key: s.name()},
	}
	if name, ok := etcdctlVariables[s.name()]; ok {
		etcdctl := variableSource{name: name}
		if s.name() == flagEndpoints {
			// A shell that was set up for etcdctl must not redirect a command that names its masters, or stop one that uses the API.
			etcdctl.ignored = func() bool {
				return isReplaced() || in.namesMasters() || in.command.name == "put-back" && !in.hasPrefix()
			}
		} else if s.name() == flagUser {
			// That user belongs to etcdctl's endpoints, which may be another cluster's.
			etcdctl.ignored = func() bool {
				return in.namesMasters() && !slices.ContainsFunc(in.settings.only(flagEndpoints), (*setting).IsSet)
			}
		}
		chain = append(chain, etcdctl)
	}
	return cli.NewValueSourceChain(chain...)
}

// variableSource takes an empty variable as not set. With cli.EnvVar, an empty ETCD_RESTORE_DRY_RUN would
// mean false, and would override the configuration file.
type variableSource struct {
	name string
	// lines is set if each line is a value.
	lines   bool
	ignored func() bool
}

func (v variableSource) Lookup() (string, bool) {
	if v.ignored != nil && v.ignored() {
		return "", false
	}
	value := os.Getenv(v.name)
	if v.lines {
		value = strings.Join(strings.FieldsFunc(value, func(r rune) bool { return r == '\n' || r == '\r' }), valueSeparator)
	}
	return value, value != ""
}

func (v variableSource) String() string   { return v.name }
func (v variableSource) GoString() string { return v.String() }

// configSource is one key of the configuration file, which is read after the sources are set up.
type configSource struct {
	options   *commonOptions
	key       string
	inProfile bool
}

func (c configSource) entry() (configEntry, bool) {
	entries := c.options.config.entries
	if c.inProfile {
		entries = c.options.config.profiles[c.options.profile]
	} else if c.options.profileReplaces(c.key) {
		return configEntry{}, false
	}
	entry, found := entries[c.key]
	return entry, found
}

func (c configSource) Lookup() (string, bool) {
	entry, found := c.entry()
	return strings.Join(entry.values, valueSeparator), found
}

func (c configSource) String() string {
	entry, _ := c.entry()
	return fmt.Sprintf("%s, line %d: %s", c.options.config.path, entry.line, c.key)
}

func (c configSource) GoString() string { return c.String() }
