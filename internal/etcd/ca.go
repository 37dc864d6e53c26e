package etcd

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"sync/atomic"
)

// NotingCA returns the same endpoint, and a function that names the CA which signed the member's certificate once
// a connection has been made. The name is the SHA-256 of the CA's public key, which stays the same when the CA is renewed. It is "" without TLS.
func (e Endpoint) NotingCA() (endpoint Endpoint, ca func() string) {
	var seen atomic.Value
	if e.TLS != nil {
		e.TLS = e.TLS.Clone()
		e.TLS.VerifyConnection = func(state tls.ConnectionState) error {
			if len(state.VerifiedChains) > 0 {
				chain := state.VerifiedChains[0]
				// One root CA may sign the CAs of many clusters, so use the direct signer.
				signer := chain[min(1, len(chain)-1)]
				seen.Store(fmt.Sprintf("%x", sha256.Sum256(signer.RawSubjectPublicKeyInfo)))
			}
			return nil
		}
	}
	return e, func() string {
		name, _ := seen.Load().(string)
		return name
	}
}
