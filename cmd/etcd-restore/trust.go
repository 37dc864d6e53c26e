package main

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
)

// trustOptions say whose signatures count.
type trustOptions struct {
	anchors []string
	require bool
}

func (o *trustOptions) anchorFlag() flag {
	return &repeatedFlag{
		Category: storeGroup, Name: flagTrust, Destination: &o.anchors,
		Usage: "trust signatures that lead to `ANCHOR`: the fingerprint that backup prints, or a certificate's file; can be repeated",
	}
}

func (o *trustOptions) flags() []flag {
	return []flag{o.anchorFlag(), &cli.BoolFlag{Category: storeGroup, Name: flagRequireSignature, Destination: &o.require, Usage: "refuse whatever has no trusted signature"}}
}

func (o *trustOptions) trust(in *invocation) (signature.Trust, error) {
	trust := signature.Trust{Require: o.require}.With(in.anchors...)
	anchors := o.anchors
	// A typed anchor is for one more signer, and must not turn the cluster's own backups into a stranger's.
	for _, typed := range in.settings.only(flagTrust).typed() {
		if configured, found := typed.sources.Lookup(); found {
			anchors = slices.Concat(anchors, strings.Split(configured, valueSeparator))
		}
	}
	for _, anchor := range anchors {
		if fingerprint, is := signature.ParseFingerprint(anchor); is {
			trust = trust.WithFingerprints(fingerprint)
			continue
		}
		text, err := readText(anchor)
		if err != nil {
			return trust, in.misuse("--trust takes sha256: with 64 hexadecimal digits, or a file: %w", err)
		}
		if trust, err = trust.WithFile(text); err != nil {
			return trust, in.misuse("--trust: %s: %w", anchor, err)
		}
	}
	return trust, nil
}

// readText reads a small file, however an editor has encoded it.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(transform.NewReader(io.LimitReader(file, maxConfigSize), unicode.BOMOverride(transform.Nop)))
}

// learnAnchors makes the backups that are opened afterwards answer to the CA of the etcd that the command will change.
func (in *invocation) learnAnchors(ctx context.Context, access *cluster.Access, endpoints []etcd.Endpoint) error {
	if len(endpoints) > 0 {
		in.anchors = signature.CAOfClient(endpoints[0].TLS)
	}
	if access.Dialer == nil {
		return nil
	}
	return progress.Do(in.out, "Reading the etcd CA", 0, func(io.Writer) error {
		anchors, done := access.ReadAnchors(ctx)
		in.anchors = append(in.anchors, anchors...)
		in.closers = slices.Insert(in.closers, 0, func() error { done(); return nil })
		return context.Cause(ctx)
	})
}

// keyOptions give the key that signs: one of the operator's own, or else an etcd client certificate.
type keyOptions struct {
	signKey string
	etcd    etcdOptions
}

func (o *keyOptions) signKeyFlag() flag {
	return &cli.StringFlag{Name: flagSignKey, Destination: &o.signKey, Usage: "sign with the PEM private key in `FILE`, and not with the etcd client certificate"}
}

// ownSigner is nil without --sign-key.
func (o *keyOptions) ownSigner(in *invocation) (*signature.Signer, error) {
	if o.signKey == "" {
		return nil, nil
	}
	text, err := readText(o.signKey)
	if err != nil {
		return nil, in.misuse("--sign-key: %w", err)
	}
	signer, err := signature.ParseKey(text)
	if err != nil {
		return nil, in.misuse("--sign-key: %s: %w; to make a key, run: openssl genpkey -algorithm ed25519 -out sign.key", o.signKey, err)
	}
	return signer, nil
}

// keys reads the masters only if a backup turns out to be signed.
func (o *keyOptions) keys(in *invocation) backup.Keys {
	return func(ctx context.Context) (signers []*signature.Signer, err error) {
		own, err := o.ownSigner(in)
		if err != nil || own != nil && !in.namesMasters() {
			return []*signature.Signer{own}, err
		}
		access, endpoints, err := o.etcd.mastersOrEndpoints(ctx, in, "the backup is signed, so this must be signed too: give --sign-key, or ")
		if err != nil {
			return nil, err
		}
		signers, err = backup.ClientSigners(ctx, access, endpoints)
		if own != nil {
			return append(signers, own), nil
		}
		return signers, err
	}
}
