package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/signature"
)

// record is a kind of file that is added beside a manifest, which may be under an object lock and is never rewritten.
// Beside a signed backup it counts only with a signature from the same CA. That rule needs no anchor, so every command agrees on it.
type record struct {
	file string
	kind signature.Kind
}

var (
	acceptedRecord = record{acceptedFile, signature.Acceptance}
	keptRecord     = record{keptFile, signature.Loss}
	pinnedRecord   = record{pinnedFile, signature.Pin}
)

const maxRecordSize = 1 << 20

// recordHead is what every record has. ManifestSHA256 keeps it from being copied to another backup.
type recordHead struct {
	Format         int       `json:"format"`
	Time           time.Time `json:"time"`
	ManifestSHA256 string    `json:"manifestSHA256"`
}

func (e Entry) newRecordHead() recordHead {
	return recordHead{Format: 1, Time: time.Now().UTC().Truncate(time.Second), ManifestSHA256: e.manifestSHA256}
}

// errNotVouched marks a record that was read, and does not count.
var errNotVouched = errors.New("the record is not signed by the backup's CA")

// readRecord returns the content of a record that exists.
func (e Entry) readRecord(ctx context.Context, r record) ([]byte, error) {
	text, err := e.path.Join(r.file).ReadAll(ctx, maxRecordSize)
	if err != nil || !e.Signature.IsSigned() {
		return text, err
	}
	var head recordHead
	signed, err := signature.Open(text, r.kind)
	if err != nil || json.Unmarshal(signed.Payload, &head) != nil || head.ManifestSHA256 != e.manifestSHA256 ||
		!slices.Equal(signature.Trust{}.Judge(signed, head.Time).Issuers(), e.Signature.Issuers()) {
		return nil, errNotVouched
	}
	return signed.Payload, nil
}

// readRecords takes the safe side for a record that the store does not show: the backup stays suspect, and is kept.
func (e *Entry) readRecords(ctx context.Context) {
	read := func(r record) (content []byte, counts bool, err error) {
		if _, there := e.file(r.file); !there {
			return nil, false, nil
		}
		if content, err = e.readRecord(ctx, r); errors.Is(err, errNotVouched) {
			e.Ignored = append(e.Ignored, r.file)
			return nil, false, nil
		}
		return content, true, err
	}
	if _, counts, err := read(acceptedRecord); counts && (err == nil || !e.Signature.IsSigned()) {
		e.Accepted, e.Suspect = e.Suspect, []string{}
	}
	_, e.Pinned, _ = read(pinnedRecord)
	if content, counts, _ := read(keptRecord); counts {
		e.recorded = e.parseLoss(content)
	}
}

// Keys returns the keys that the operator has offered for signing a record. It is called only for a signed backup.
type Keys func(context.Context) ([]*signature.Signer, error)

// ClientSigners returns the client certificates of some endpoints and masters.
func ClientSigners(ctx context.Context, access cluster.Access, endpoints []etcd.Endpoint) (signers []*signature.Signer, err error) {
	facts := cluster.Survey(ctx, access, cluster.ForBackup, cluster.Past{})
	defer facts.Close()
	if len(facts.Masters)+len(endpoints) == 0 && len(facts.Missing) > 0 {
		return nil, fmt.Errorf("read the key that signs from %s: %w", facts.Missing[0].Name, facts.Missing[0].Err)
	}
	for _, m := range facts.Masters {
		endpoints = append(slices.Clip(endpoints), m.Etcd)
	}
	for _, e := range endpoints {
		signers = append(signers, signature.OfClient(e.TLS, facts.EtcdAnchors()))
	}
	return signers, nil
}

func (e Entry) signerAmong(ctx context.Context, keys Keys) (*signature.Signer, error) {
	if !e.Signature.IsSigned() {
		return nil, nil
	}
	signers, err := keys(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(signers, e.takesRecordsOf); i >= 0 {
		return signers[i], nil
	}
	return nil, outcome.New(outcome.Refused, "%s is signed, and none of the given certificates is an unexpired one from the same CA", e.path.Label()).
		Hint("name a master of the backup's own cluster, or give the --sign-key that the backup was taken with")
}

func (e Entry) takesRecordsOf(signer *signature.Signer) bool {
	return signer.CanSignAt(time.Now()) && slices.Contains(e.Signature.Issuers(), signer.Fingerprint())
}

// encodeRecord takes content that is or embeds a recordHead. signer is used only for a signed backup.
func (e Entry) encodeRecord(r record, content any, signer *signature.Signer) ([]byte, error) {
	text, err := json.MarshalIndent(content, "", "  ")
	if text = append(text, '\n'); err != nil || !e.Signature.IsSigned() {
		return text, err
	}
	return signer.Sign(r.kind, text)
}

func (e Entry) writeRecord(ctx context.Context, r record, content any, signer *signature.Signer) error {
	text, err := e.encodeRecord(r, content, signer)
	if err != nil {
		return err
	}
	return e.path.Join(r.file).WriteBytes(ctx, text)
}
