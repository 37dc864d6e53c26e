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

	"github.com/etcd-restore/etcd-restore/internal/etcd"
)

const etcdGroup = "Reaching etcd directly, as etcdctl does"

var endpointOptions = []option{
	{group: etcdGroup, name: "endpoints", kind: list, etcdctl: "ETCDCTL_ENDPOINTS", usage: "a member's client `URL`", check: func(value string) error {
		_, err := endpointURL(value, false)
		return err
	}},
	{group: etcdGroup, name: "cacert", etcdctl: "ETCDCTL_CACERT", usage: "trust the CA in `FILE`"},
	{group: etcdGroup, name: "cert", etcdctl: "ETCDCTL_CERT", usage: "present the client certificate in `FILE`"},
	{group: etcdGroup, name: "key", etcdctl: "ETCDCTL_KEY", usage: "the client certificate's key `FILE`"},
	{group: etcdGroup, name: "user", etcdctl: "ETCDCTL_USER", usage: "log in to etcd as `NAME[:PASSWORD]`; the password can be in ETCDCTL_PASSWORD"},
}

// endpointURL completes an address as etcdctl would.
func endpointURL(address string, secure bool) (string, error) {
	full := address
	if !strings.Contains(full, "://") {
		full = map[bool]string{true: "https://", false: "http://"}[secure] + full
	}
	u, err := url.Parse(full)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.User != nil {
		return "", fmt.Errorf("%q is not an address such as https://10.0.0.1:2379", address)
	}
	return u.Scheme + "://" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "2379")), nil
}

func (in *invocation) endpoints(ctx context.Context) ([]etcd.Endpoint, error) {
	if !in.has("endpoints") {
		for _, o := range endpointOptions {
			if in.typed[o.name] {
				return nil, in.misuse("--%s goes with --endpoints; through --node, the masters' own certificates are used", o.name)
			}
		}
		return nil, nil
	}
	config, err := in.etcdTLS()
	if err != nil {
		return nil, in.misuse("%w", err)
	}
	user, password, err := in.etcdLogin(ctx)
	if err != nil {
		return nil, in.misuse("%w", err)
	}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	var endpoints []etcd.Endpoint
	for _, address := range in.list("endpoints") {
		full, _ := endpointURL(address, in.has("cacert") || in.has("cert")) // It was checked when it was set.
		endpoints = append(endpoints, etcd.Endpoint{URL: full, TLS: config, User: user, Password: password, Dial: dial})
	}
	return endpoints, nil
}

func (in *invocation) etcdTLS() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if in.has("cacert") {
		text, err := os.ReadFile(in.text("cacert"))
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--cacert: %s holds no certificate", in.text("cacert"))
		}
	}
	if in.has("cert") != in.has("key") {
		return nil, errors.New("--cert and --key go together")
	}
	if in.has("cert") {
		pair, err := tls.LoadX509KeyPair(in.text("cert"), in.text("key"))
		if err != nil {
			return nil, fmt.Errorf("--cert and --key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (in *invocation) etcdLogin(ctx context.Context) (user, password string, err error) {
	user, password, _ = strings.Cut(in.text("user"), ":")
	if password = cmp.Or(password, os.Getenv("ETCDCTL_PASSWORD")); user == "" || password != "" {
		return user, password, nil
	}
	terminal := in.out.Terminal(in.readsStdin())
	if terminal == nil {
		return "", "", errors.New("--user has no password, and there is no terminal to ask on; set ETCDCTL_PASSWORD")
	}
	password, err = terminal.Secret(ctx, "Password of "+user+" in etcd")
	return user, password, err
}
