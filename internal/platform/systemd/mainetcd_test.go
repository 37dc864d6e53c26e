package systemd

import (
	"context"
	"crypto/ed25519"
	"errors"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

type host map[string]string

func (h host) ReadFiles(_ context.Context, _ int, paths ...string) (files []nodes.File, _ error) {
	for _, name := range paths {
		if text, exists := h[name]; exists {
			files = append(files, nodes.File{Path: name, Data: []byte(text)})
		}
	}
	return files, nil
}

func TestAnEtcdWithTheSameCAMayBeAnotherCluster(t *testing.T) {
	_, key, _ := ed25519.GenerateKey(nil)
	ca, caErr := pki.NewCA("etcd", key, time.Now())
	served := pki.Client("etcd")
	pki.AddHost(served, "etcd.example")
	certificate, err := ca.Sign(served, key.Public(), time.Now())
	if err = errors.Join(caErr, err); err != nil {
		t.Fatal(err)
	}
	for server, want := range map[string]bool{"10.0.0.1:2379": true, "etcd.example:2379": true, "etcd.example:2383": false, "10.0.1.1:2379": false} {
		reader := &units.Reader{From: host{
			"/ca.crt": string(pki.CertificatePEM(ca.Cert)), "/etcd.crt": string(certificate),
			units.AdminFolder + "/api.service":  "[Service]\nExecStart=/bin/kube-apiserver --etcd-cafile=/ca.crt --etcd-servers=https://" + server,
			units.AdminFolder + "/etcd.service": "[Service]\nExecStart=/bin/etcd --trusted-ca-file=/ca.crt --cert-file=/etcd.crt --advertise-client-urls=https://10.0.0.1:2379",
		}}
		api, apiErr := reader.Load(t.Context(), "api.service", "kube-apiserver")
		etcd, etcdErr := reader.Load(t.Context(), "etcd.service", "etcd")
		if got, err := isUsedBy(t.Context(), reader, api, etcd); got != want || errors.Join(apiErr, etcdErr, err) != nil {
			t.Errorf("for %s: got %t, want %t: %v", server, got, want, errors.Join(apiErr, etcdErr, err))
		}
	}
}
