package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
)

const etcdGroup = "Reaching etcd directly, as etcdctl does"

// etcdOptions say how a command reaches etcd: through the masters, or at its endpoints.
type etcdOptions struct {
	masters           accessOptions
	addresses         []string
	caCert, cert, key string
}

// flags puts the masters first, since ETCDCTL_ENDPOINTS is ignored once they are named.
func (o *etcdOptions) flags() []flag {
	return append(o.masters.flagsWithTimeout(sshTimeout), o.endpointFlags()...)
}

func (o *etcdOptions) endpointFlags() []flag {
	return inGroup(etcdGroup,
		&cli.StringSliceFlag{Name: flagEndpoints, Destination: &o.addresses, Validator: each(isEndpoint), Usage: "a member's client `URL`"},
		&cli.StringFlag{Name: flagCACert, Destination: &o.caCert, Usage: "trust the CA in `FILE`"},
		&cli.StringFlag{Name: flagCert, Destination: &o.cert, Usage: "use the client certificate in `FILE`"},
		&cli.StringFlag{Name: flagKey, Destination: &o.key, Usage: "the client certificate's key `FILE`"},
		o.masters.login.flag(),
	)
}

// mastersOrEndpoints fails if there are neither. lead starts that error.
func (o *etcdOptions) mastersOrEndpoints(ctx context.Context, in *invocation, lead string) (access cluster.Access, endpoints []etcd.Endpoint, err error) {
	switch endpoints, err = o.endpoints(ctx, in); {
	case err != nil:
	case in.namesMasters():
		access, err = o.masters.access(ctx, in)
	case len(endpoints) == 0:
		err = in.misuse("%sname a master with --node, or use --local or --endpoints", lead)
	}
	return access, endpoints, err
}

// withBackup opens a backup, and surveys the masters if any are named. lead is as for mastersOrEndpoints.
func (o *etcdOptions) withBackup(ctx context.Context, in *invocation, source *sourceOptions, lead string, use func(*backup.Backup, []etcd.Endpoint, *cluster.Facts) error) error {
	access, endpoints, err := o.mastersOrEndpoints(ctx, in, lead)
	if err == nil && in.changesCluster() {
		err = in.learnAnchors(ctx, &access, endpoints)
	}
	if err != nil {
		return err
	}
	b, err := source.open(ctx, in)
	if err != nil {
		return err
	}
	defer b.Close()
	facts := cluster.Survey(ctx, access, cluster.ForBackup, cluster.Past{})
	defer facts.Close()
	return use(b, endpoints, facts)
}

func isEndpoint(address string) error {
	_, err := endpointURL(address, false)
	return err
}

// endpointURL completes an address as etcdctl would.
func endpointURL(address string, secure bool) (string, error) {
	full := address
	switch {
	case strings.Contains(address, "://"):
	case secure:
		full = "https://" + address
	default:
		full = "http://" + address
	}
	u, err := url.Parse(full)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.User != nil {
		return "", fmt.Errorf("%q is not an address such as https://10.0.0.1:2379", address)
	}
	return u.Scheme + "://" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "2379")), nil
}

func (o *etcdOptions) endpoints(ctx context.Context, in *invocation) ([]etcd.Endpoint, error) {
	if len(o.addresses) == 0 {
		if stray := in.settings.group(etcdGroup).except(flagUser).typed(); len(stray) > 0 {
			return nil, in.misuse("--%s works only with --endpoints; with --node, the masters' own certificates are used", stray[0].name())
		}
		return nil, nil
	}
	config, err := o.tlsConfig()
	if err != nil {
		return nil, in.misuse("%w", err)
	}
	user, password, err := o.masters.login.credentials(ctx, in)
	if err != nil {
		return nil, in.misuse("%w", err)
	}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	var endpoints []etcd.Endpoint
	for _, address := range o.addresses {
		full, _ := endpointURL(address, o.caCert != "" || o.cert != "") // The flag has checked it.
		endpoints = append(endpoints, etcd.Endpoint{URL: full, TLS: config, User: user, Password: password, Dial: dial})
	}
	return endpoints, nil
}

func (o *etcdOptions) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if o.caCert != "" {
		text, err := os.ReadFile(o.caCert)
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--cacert: %s holds no certificate", o.caCert)
		}
	}
	switch {
	case o.cert == "" && o.key == "":
		return config, nil
	case o.cert == "" || o.key == "":
		return nil, errors.New("--cert and --key must be given together")
	}
	pair, err := tls.LoadX509KeyPair(o.cert, o.key)
	if err != nil {
		return nil, fmt.Errorf("--cert and --key: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}
