package launch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// ConfigFlag names etcd's configuration file. With one, etcd ignores every other flag and variable.
const ConfigFlag = "config-file"

// VariableOf returns the variable that stands for one of etcd's flags.
func VariableOf(flag string) string {
	return "ETCD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func (s *Settings) readVariables() {
	if file := cmp.Or(s.flags[ConfigFlag], s.Command.Env[VariableOf(ConfigFlag)]); file != "" {
		s.flags = map[string]string{ConfigFlag: file}
		return
	}
	for _, variable := range slices.Sorted(maps.Keys(s.Command.Env)) {
		name := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(variable, "ETCD_")), "_", "-")
		_, isFlagToo := s.flags[name]
		switch value := s.Command.Env[variable]; {
		case VariableOf(name) != variable:
		case isFlagToo && s.Err == nil:
			s.Err = fmt.Errorf("has both --%s and %s, and etcd refuses to start with both; remove one", name, variable)
		case !isFlagToo && value != "":
			s.flags[name] = value
		}
	}
}

// config has the settings of etcd's file that anything here depends on, with etcd's own types, so that it accepts the same files.
type config struct {
	Name                string   `json:"name"`
	DataDir             string   `json:"data-dir"`
	WALDir              string   `json:"wal-dir"`
	Quota               int64    `json:"quota-backend-bytes"`
	ListenPeerURLs      string   `json:"listen-peer-urls"`
	ListenClientURLs    string   `json:"listen-client-urls"`
	PeerURLs            string   `json:"initial-advertise-peer-urls"`
	ClientURLs          string   `json:"advertise-client-urls"`
	InitialCluster      string   `json:"initial-cluster"`
	InitialClusterState string   `json:"initial-cluster-state"`
	DiscoverySRV        string   `json:"discovery-srv"`
	DiscoverySRVName    string   `json:"discovery-srv-name"`
	Proxy               string   `json:"proxy"`
	ForceNewCluster     bool     `json:"force-new-cluster"`
	EnableV2            bool     `json:"enable-v2"`
	Client              security `json:"client-transport-security"`
	Peer                security `json:"peer-transport-security"`
}

type security struct {
	CertFile      string `json:"cert-file"`
	KeyFile       string `json:"key-file"`
	TrustedCAFile string `json:"trusted-ca-file"`
	CertAuth      bool   `json:"client-cert-auth"`
	AutoTLS       bool   `json:"auto-tls"`
}

// WithConfig returns etcd's settings with those of its configuration file, under the names of the flags.
func (s Settings) WithConfig(text []byte) Settings {
	file := s.flags[ConfigFlag]
	var c config
	if err := yaml.Unmarshal(text, &c); err != nil {
		s.Err = cmp.Or(s.Err, fmt.Errorf("takes its settings from %s, which etcd cannot parse: %w", readable(file), err))
		return s
	}
	isOn := func(on bool) string {
		if on {
			return "true"
		}
		return ""
	}
	s.flags = map[string]string{
		ConfigFlag: file, "name": c.Name, "data-dir": c.DataDir, "wal-dir": c.WALDir,
		"listen-peer-urls": c.ListenPeerURLs, "listen-client-urls": c.ListenClientURLs,
		"initial-advertise-peer-urls": c.PeerURLs, "advertise-client-urls": c.ClientURLs,
		"initial-cluster": c.InitialCluster, "initial-cluster-state": c.InitialClusterState,
		"discovery-srv": c.DiscoverySRV, "discovery-srv-name": c.DiscoverySRVName,
		"proxy": c.Proxy, "force-new-cluster": isOn(c.ForceNewCluster), "enable-v2": isOn(c.EnableV2),
	}
	if c.Quota != 0 {
		s.flags["quota-backend-bytes"] = strconv.FormatInt(c.Quota, 10)
	}
	for prefix, side := range map[string]security{"": c.Client, "peer-": c.Peer} {
		s.flags[prefix+"cert-file"], s.flags[prefix+"key-file"] = side.CertFile, side.KeyFile
		s.flags[prefix+"trusted-ca-file"] = side.TrustedCAFile
		s.flags[prefix+"client-cert-auth"], s.flags[prefix+"auto-tls"] = isOn(side.CertAuth), isOn(side.AutoTLS)
	}
	maps.DeleteFunc(s.flags, func(_, value string) bool { return value == "" })
	return s
}

// IsOn reads the value of a flag that is true or false, as Go's programs do.
func IsOn(value string) bool {
	on, _ := strconv.ParseBool(value) // A flag that is not given is off.
	return on
}
