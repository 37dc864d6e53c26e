package backup

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// maxEnvelopeSize has room for the largest manifest, in base64.
const maxEnvelopeSize = 2 * maxManifestSize

// readSignature judges the manifest's text. It fails only if the store does not show the signature, which says nothing about the backup.
func (e Entry) readSignature(ctx context.Context, manifest []byte, trust signature.Trust) (signature.Verdict, error) {
	if _, there := e.file(signatureFile); !there {
		return signature.None(), nil
	}
	text, err := e.path.Join(signatureFile).ReadAll(ctx, maxEnvelopeSize)
	if errors.Is(err, fs.ErrNotExist) {
		// The caller would take that error for a folder with no manifest, which may be deleted.
		return signature.WrongBecause(errors.New(signatureFile + " is listed, and cannot be found")), nil
	} else if err != nil {
		return signature.Verdict{}, err
	}
	signed, err := signature.Open(text, signature.Manifest)
	// A folder may be renamed, but not so as to pass for another backup.
	_, hasBackupName := timeOfID(e.path.Base())
	switch {
	case err != nil:
	case !bytes.Equal(signed.Payload, manifest):
		err = errors.New("the manifest has changed since it was signed")
	case hasBackupName && e.path.Base() != e.ID:
		err = fmt.Errorf("the folder holds another backup, %q", e.ID)
	}
	if err != nil {
		return signature.WrongBecause(err), nil
	}
	return trust.Judge(signed, e.Created), nil
}

// claimsSignature is true even of a wrong signature, so that damaging a signed backup does not make way for an unsigned one.
func (e Entry) claimsSignature() bool {
	return e.Signature.IsSigned() || e.Signature.State == signature.Wrong
}

func (e Entry) isTrusted() bool { return e.Signature.State == signature.Trusted }

const trustedOrigin = "trusted"

// origin groups backups by who can have made them. It is "" for those that anyone can, which includes a copy of a real one.
func (e Entry) origin() string {
	switch {
	case e.isMoved():
		return ""
	case e.isTrusted():
		return trustedOrigin
	}
	return strings.Join(e.Signature.Issuers(), "")
}

// byOrigin calls judge once for each origin, with a copy of the backups that are evidence about that origin's: its own and the
// trusted ones, or for unsigned backups all. So a forged backup changes nothing for a real one. own maps an index of evidence to one of entries.
func byOrigin(entries []Entry, judge func(evidence []Entry, own map[int]int)) {
	done := map[string]bool{}
	for _, first := range entries {
		origin := first.origin()
		if done[origin] {
			continue
		}
		done[origin] = true
		var evidence []Entry
		own := map[int]int{}
		for i, e := range entries {
			if e.origin() == origin {
				own[len(evidence)] = i
			} else if origin != "" && e.origin() != trustedOrigin {
				continue
			}
			evidence = append(evidence, e)
		}
		judge(evidence, own)
	}
}

// bestVouched returns the trusted backups, or else the signed ones, or else all.
func bestVouched(entries []Entry) []Entry {
	for _, counts := range []func(Entry) bool{Entry.isTrusted, func(e Entry) bool { return e.Signature.IsSigned() }} {
		if best := where(entries, counts); len(best) > 0 {
			return best
		}
	}
	return entries
}

// chooseAmong narrows a store's backups to those that the options ask for. A name or a label proves nothing, so neither leads to an unsigned backup in place of a signed one.
func (o OpenOptions) chooseAmong(entries []Entry) ([]Entry, error) {
	chosen, err := OfCluster(entries, o.Cluster)
	if err != nil {
		return nil, err
	}
	anySigned := slices.ContainsFunc(chosen, Entry.claimsSignature)
	if !anySigned && slices.ContainsFunc(entries, Entry.isTrusted) {
		return nil, outcome.New(outcome.Refused, "--cluster %s has only unsigned backups, and the store has trusted ones of another cluster", o.Cluster).
			Hint("check --cluster; to use an unsigned backup anyway, name it")
	}
	if anySigned && o.Label != "" {
		chosen = where(chosen, Entry.claimsSignature)
	}
	return WithLabel(chosen, o.Label)
}

func where(entries []Entry, wanted func(Entry) bool) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !wanted(e) })
}

// signerOf returns what signs for a member: the operator's own key, or the client certificate that reads the member. It may be nil.
func (o TakeOptions) signerOf(from etcd.Endpoint, facts *cluster.Facts) *signature.Signer {
	if o.Signer != nil {
		return o.Signer
	}
	return signature.OfClient(from.TLS, facts.EtcdAnchors())
}

// trustOf is for a command that writes to a store. It trusts what the masters do, and its own signer.
func trustOf(signer *signature.Signer, facts *cluster.Facts) signature.Trust {
	trust := signature.Trust{}.With(facts.EtcdAnchors()...)
	if signer != nil {
		trust = trust.With(signer.Issuer())
	}
	return trust
}

// pastMembers are those of the newest backup, for the case that the named master has lost its data. They will get the sudo password,
// so they come from an unsigned backup only in a store with no signed one.
func (p *Prepared) pastMembers(anchors []*x509.Certificate) []snapshot.Member {
	trust := signature.Trust{}.With(anchors...)
	if own := p.options.Signer; own != nil {
		trust = trust.With(own.Issuer())
	}
	anySigned := slices.ContainsFunc(p.earlier, Entry.claimsSignature)
	for _, e := range p.earlier {
		if !anySigned || trust.JudgeAgain(e.Signature).State == signature.Trusted {
			return e.Etcd.Members
		}
	}
	return nil
}

// signerAt returns nil, and says why, if a backup of that time cannot be signed.
func (p *Prepared) signerAt(t time.Time) *signature.Signer {
	switch {
	case p.signer == nil:
		p.report.Note("The backup is not signed, since etcd was reached with no client certificate. To sign it, give --sign-key")
	case !p.signer.CanSignAt(t):
		p.report.Warn("the backup is not signed, since the certificate of %s has expired", p.signer.Name())
	default:
		return p.signer
	}
	return nil
}

// SignatureHints returns the next steps after an error from signature.Trust's Admit, or nothing for another error.
// They never have the signer's fingerprint, since following them would then trust a forger.
func SignatureHints(err error) []outcome.Hint {
	switch {
	case errors.Is(err, signature.ErrWrong):
		return []outcome.Hint{{Text: "use another backup or another copy of it, and find out who can write to this store"}}
	case errors.Is(err, signature.ErrUntrusted):
		return []outcome.Hint{
			{Text: "check that this is the right cluster's backup, and any --trust"},
			{Text: "if it was signed with --sign-key, by another cluster or under an earlier etcd CA, add --trust with the fingerprint that backup printed, or that CA's certificate; take neither from the store"},
			outcome.Hintf("only if you are sure that nobody else could write to the store, --waive %s uses it as if it were unsigned", checks.Signer),
		}
	case errors.Is(err, signature.ErrRequired):
		return []outcome.Hint{{Text: "choose signed data, and give --trust with the fingerprint that backup printed unless the masters are named"}}
	}
	return nil
}
