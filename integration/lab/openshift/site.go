package main

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
)

type master struct{ Name, IP string }

func (m master) peerURL() string   { return "https://" + m.IP + ":2380" }
func (m master) clientURL() string { return "https://" + m.IP + ":2379" }
func (m master) apiURL() string    { return "https://" + m.IP + ":6443" }

// site holds the facts about a lab that no restore can change.
type site struct {
	dir       string
	crds      string
	etcdMinor string
	VIP       string
	Masters   []master
}

// onSite makes a command of a function that needs the lab's description.
func onSite(run func(context.Context, site) error) command {
	return func(ctx context.Context, args []string) error {
		var s site
		flags := pflag.NewFlagSet("site", pflag.ContinueOnError)
		flags.StringVar(&s.dir, "lab", "", "the lab's folder")
		flags.StringVar(&s.crds, "crds", "", "the folder of CRD files")
		flags.StringVar(&s.etcdMinor, "etcd", "", "etcd's minor version")
		flags.StringVar(&s.VIP, "vip", "", "the API's virtual address")
		if err := flags.Parse(args); err != nil {
			return err
		}
		for _, arg := range flags.Args() {
			name, ip, _ := strings.Cut(arg, "=")
			s.Masters = append(s.Masters, master{name, ip})
		}
		if s.dir == "" || len(s.Masters) == 0 {
			return errors.New("--lab and at least one NAME=IP are required")
		}
		return run(ctx, s)
	}
}

func (s site) vipURL() string { return "https://" + s.VIP + ":8443" }

func (s site) adminKubeconfig() string { return filepath.Join(s.dir, "operator", "kubeconfig") }

// file names something that render leaves for the later commands.
func (s site) file(name string) string { return filepath.Join(s.dir, "openshift", name) }

func urls(masters []master, url func(master) string) []string {
	var all []string
	for _, m := range masters {
		all = append(all, url(m))
	}
	return all
}
