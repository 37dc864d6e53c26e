package main

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/rebuild"
	"github.com/etcd-restore/etcd-restore/internal/restore"
)

// freshOptions are those of a restore onto blank hosts.
type freshOptions struct {
	enabled, asCopy bool
	mappings        []string
	apiAddress      string
}

func (o *freshOptions) flags() []flag {
	return inGroup("Blank hosts, on kubeadm",
		&cli.BoolFlag{Name: "fresh-hosts", Destination: &o.enabled, Usage: "first make masters of blank hosts, from the backup's files"},
		&cli.StringSliceFlag{
			Name: "map", Destination: &o.mappings, Validator: each(func(text string) error { _, err := rebuild.ParseMapping(text); return err }),
			Usage: "put a machine with another name or address in a master's place, as `MASTER=HOST[/IP]`; a HOST alone is one more master, and a master that is not named is dropped",
		},
		&parsedFlag[string]{Name: "api-address", Destination: &o.apiAddress, Config: parseAPIAddress, Usage: "move the API's shared address to `HOST:PORT`"},
		&cli.BoolFlag{Name: flagAsCopy, Destination: &o.asCopy, Usage: "make a rehearsal with an identity of its own while the original runs; its controllers stay stopped until resume"},
	)
}

// parseAPIAddress spells an address as the masters' kubeconfigs are compared.
func parseAPIAddress(value string) (string, error) {
	host, port, err := net.SplitHostPort(value)
	number, badPort := strconv.ParseUint(port, 10, 16)
	ip := net.ParseIP(host)
	isHost := ip != nil && !ip.IsUnspecified() || ip == nil && len(validation.IsDNS1123Subdomain(strings.ToLower(host))) == 0
	if err != nil || badPort != nil || number == 0 || !isHost {
		return "", fmt.Errorf("%q is not a HOST:PORT such as 10.2.0.100:6443", value)
	}
	return cluster.HostPort("https://" + net.JoinHostPort(host, strconv.FormatUint(number, 10))), nil
}

// apply checks the flags against each other. The hosts of --map stand in for --node, which may name the original in a configuration file.
func (o *freshOptions) apply(in *invocation, masters *accessOptions) error {
	switch {
	case !o.enabled && (len(o.mappings) > 0 || o.apiAddress != "" || o.asCopy):
		return in.misuse("--map, --api-address and --as-copy work only with --fresh-hosts")
	case o.asCopy && len(o.mappings) == 0:
		return in.misuse("--as-copy needs the spare machines; name them with --map MASTER=HOST")
	}
	for _, mapping := range o.options(restore.Options{}).Map {
		if !mapping.IsAmong(masters.without) {
			masters.instead = append(masters.instead, mapping.Login)
		}
	}
	return nil
}

func (o *freshOptions) options(common restore.Options) rebuild.Options {
	options := rebuild.Options{Options: common, APIAddress: o.apiAddress, AsCopy: o.asCopy}
	for _, text := range o.mappings {
		mapping, _ := rebuild.ParseMapping(text) // The flag has checked it.
		options.Map = append(options.Map, mapping)
	}
	return options
}
