package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// settleConfig runs once --config and --profile are known, and before any other flag looks at the file.
func (o *commonOptions) settleConfig() error {
	if o.config.path == "" {
		// A service may have no home, or one that it may not enter.
		path, err := defaultConfig()
		if err == nil {
			_, err = os.Stat(path)
		}
		switch {
		case err == nil:
			if o.config, err = readConfig(path); err != nil {
				return err
			}
		case o.profile != "":
			return fmt.Errorf("the profile %s needs a configuration file; name one with --config, since the usual one cannot be read: %w", o.profile, err)
		}
	}
	if _, exists := o.config.profiles[o.profile]; o.profile != "" && !exists {
		return fmt.Errorf("%s has no profile %q; it has: %s", o.config.path, o.profile, cmp.Or(strings.Join(o.config.profileNames(), ", "), "none"))
	}
	return nil
}

func defaultConfig() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "etcd-restore", "config.yaml"), err
}

func (c configFile) profileNames() []string { return slices.Sorted(maps.Keys(c.profiles)) }

// waysIn are the ways of naming a cluster, each with the settings that it replaces.
var waysIn = map[string][]string{
	flagNode:       {flagLocal, flagEndpoints, flagKubeconfig, flagContext},
	flagLocal:      {flagNode, flagEndpoints, flagKubeconfig, flagContext},
	flagEndpoints:  {flagNode, flagLocal, flagKubeconfig, flagContext},
	flagKubeconfig: {flagNode, flagLocal, flagEndpoints},
	flagContext:    {flagNode, flagLocal, flagEndpoints},
}

// profileReplaces reports whether the profile names its cluster in another way than by a setting, which might then lead to another cluster.
func (o *commonOptions) profileReplaces(name string) bool {
	for key := range o.config.profiles[o.profile] {
		if slices.Contains(waysIn[key], name) {
			return true
		}
	}
	return false
}

// changesCluster is true of the commands that ask first.
func (in *invocation) changesCluster() bool { return len(in.settings.only(flagYes)) > 0 }

// configuredStore is the first store that backup would write to with the same profile or file, or "".
// Without a profile, a command that changes a cluster gets none: an unset variable in a script must not come to mean the newest backup.
func (in *invocation) configuredStore() string {
	if in.common.profile == "" && (in.changesCluster() || in.common.config.path == "") {
		return ""
	}
	sources := in.sources(&setting{flag: &repeatedFlag{Name: flagTo}})
	if in.changesCluster() {
		sources.Chain = slices.DeleteFunc(sources.Chain, func(s cli.ValueSource) bool { _, isVariable := s.(variableSource); return isVariable })
	}
	stores, _ := sources.Lookup()
	first, _, _ := strings.Cut(stores, valueSeparator)
	return first
}

// withStore completes the arguments from the configuration: a missing STORE, and the store of a backup that is given by its name alone.
func (in *invocation) withStore(args []string) []string {
	configured, names := in.configuredStore(), strings.Fields(in.form().argument)
	if configured == "" || len(names) == 0 {
		return args
	}
	args = slices.Clone(args)
	// undo may have a second backup where it otherwise has a TYPE.
	for i, arg := range args[:min(len(args), 2)] {
		if _, err := os.Stat(arg); backup.IsID(arg) && errors.Is(err, os.ErrNotExist) {
			args[i] = store.Join(configured, arg)
		}
	}
	switch takesType := strings.Contains(in.form().argument, "TYPE"); {
	case in.command.needsBackup || names[0] == "[BACKUP]":
		return args
	case len(args) == 0, takesType && in.common.profile != "" && args[0] != configured && !isLocation(args[0]):
		return slices.Insert(args, 0, configured)
	}
	return args
}

// withProfileAdvice is for a command that lacks its argument.
func (in *invocation) withProfileAdvice(err error, args []string) error {
	profiles := in.common.config.profileNames()
	switch {
	case len(args) > 0 || len(profiles) == 0 || in.command.needsBackup:
		return err
	case in.common.profile != "":
		return fmt.Errorf("the profile %s names no store with the key to, so %w", in.common.profile, err)
	}
	return fmt.Errorf("without --profile (one of: %s), %w", strings.Join(profiles, ", "), err)
}

// isLocation tells a BACKUP from a TYPE or a TYPE/NAME. A bare word is a type, even beside a folder such as deploy.
func isLocation(arg string) bool {
	if arg == "" || arg == "-" || store.IsURL(arg) || filepath.IsAbs(arg) || strings.HasPrefix(arg, ".") {
		return true
	}
	_, err := os.Stat(arg)
	return err == nil && strings.ContainsAny(arg, "/.") || slices.ContainsFunc(strings.Split(arg, "/"), backup.IsID)
}

// subject starts a question with what it is about. clusterName may be "".
func (in *invocation) subject(clusterName string) string {
	switch profile := in.common.profile; {
	case clusterName != "" && profile != "":
		return fmt.Sprintf("Cluster %s, profile %s: ", clusterName, profile)
	case clusterName != "":
		return fmt.Sprintf("Cluster %s: ", clusterName)
	case profile != "":
		return fmt.Sprintf("Profile %s: ", profile)
	}
	return ""
}
