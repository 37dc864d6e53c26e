package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// These flags are also known by name, since hints or sources treat them specially, or it matters whether they were typed.
const (
	flagAddress          = "address"
	flagAllNamespaces    = "all-namespaces"
	flagAllProfiles      = "all-profiles"
	flagAsCopy           = "as-copy"
	flagAt               = "at"
	flagBy               = "by"
	flagCACert           = "cacert"
	flagCert             = "cert"
	flagCluster          = "cluster"
	flagConfig           = "config"
	flagContext          = "context"
	flagDeleteCreated    = "delete-created"
	flagDryRun           = "dry-run"
	flagEncryptionConfig = "encryption-config"
	flagEndpoints        = "endpoints"
	flagFirstBurst       = "first-burst"
	flagHeartbeat        = "heartbeat-url"
	flagKey              = "key"
	flagKubeconfig       = "kubeconfig"
	flagLabel            = "label"
	flagLineage          = "lineage"
	flagLocal            = "local"
	flagMetricsFile      = "metrics-file"
	flagNamespace        = "namespace"
	flagNode             = "node"
	flagOutput           = "output"
	flagPauseBefore      = "pause-before"
	flagPrefix           = "prefix"
	flagProfile          = "profile"
	flagPushgateway      = "pushgateway"
	flagRequireSignature = "require-signature"
	flagRevision         = "revision"
	flagRevisions        = "revisions"
	flagSelector         = "selector"
	flagSignKey          = "sign-key"
	flagSince            = "since"
	flagTo               = "to"
	flagTrust            = "trust"
	flagUntil            = "until"
	flagUser             = "user"
	flagWaive            = "waive"
	flagWithout          = "without"
	flagYes              = "yes"
)

// flag is any of the library's typed flags.
type flag interface {
	cli.Flag
	cli.DocGenerationMultiValueFlag
	cli.CategorizableFlag
	cli.VisibleFlag
}

// inGroup puts flags under one heading in the help.
func inGroup(title string, flags ...flag) []flag {
	for _, f := range flags {
		f.SetCategory(title)
	}
	return flags
}

const commonGroup = "Output and settings"

// commonOptions are those of every command.
type commonOptions struct {
	output  string
	verbose bool
	config  configFile
	profile string
}

// flags offers the given output formats, or else text and json.
func (o *commonOptions) flags(formats []string) []flag {
	if formats == nil {
		formats = []string{"text", "json"}
	}
	last := len(formats) - 1
	return []flag{
		&cli.StringFlag{
			Category: commonGroup, Name: flagOutput, Aliases: []string{"o", "w"}, Destination: &o.output, Value: "text", Validator: oneOf(formats...),
			Usage: "print the result as `FORMAT`: " + strings.Join(formats[:last], ", ") + " or " + formats[last],
		},
		&parsedFlag[configFile]{Category: commonGroup, Name: flagConfig, Destination: &o.config, Config: readConfig, Usage: "read flags from a YAML `FILE`, and not from etcd-restore/config.yaml in your configuration folder"},
		&cli.StringFlag{Category: commonGroup, Name: flagProfile, Destination: &o.profile, Usage: "take the store and the flags from the profile `NAME` in the configuration file"},
		&cli.BoolFlag{Category: commonGroup, Name: "verbose", Destination: &o.verbose, Usage: "log each remote command and request to stderr, with its host, duration and result"},
	}
}

func dryRunFlag(dryRun *bool) flag {
	return &cli.BoolFlag{Name: flagDryRun, Destination: dryRun, Usage: "show the plan, and change nothing"}
}

func waiveFlag(waive *[]string) flag {
	return &cli.StringSliceFlag{
		Name: flagWaive, Destination: waive, Validator: each(isWaivable),
		Usage: "waive the check `NAME`: accept the risk, and continue even if that check fails",
	}
}

func isWaivable(name string) error {
	if !slices.Contains(checks.Waivable(), name) {
		return fmt.Errorf("%q cannot be waived; these can: %s", name, strings.Join(checks.Waivable(), ", "))
	}
	return nil
}
