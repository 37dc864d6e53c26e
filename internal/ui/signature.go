package ui

import (
	"fmt"

	"github.com/etcd-restore/etcd-restore/internal/signature"
)

// signature is one line on who vouches for data.
func (p *Text) signature(v signature.Verdict) {
	const label = "Signature"
	switch v.State {
	case signature.Trusted:
		p.field(label, "trusted, by "+v.Signer)
	case signature.Unchecked:
		p.alert(label, "not checked, so nothing vouches for this data; give --trust, with the value that backup prints")
	case signature.Untrusted:
		p.alert(label, "not trusted, so nothing vouches for this data")
	case signature.Unsigned:
		p.alert(label, "none, so nothing vouches for this data")
	case signature.Wrong:
		p.alert(label, "wrong: "+v.Problem)
	}
}

// anchor tells whoever takes a backup what will check it when the masters are gone.
func (p *Text) anchor(v signature.Verdict) {
	if v.State == signature.Trusted {
		p.line("Signed by %s. To check that without the masters, keep this outside the store:", v.Signer)
		p.add(paragraph{text: fmt.Sprint("  --trust ", v.Fingerprint), exact: true})
	}
}
