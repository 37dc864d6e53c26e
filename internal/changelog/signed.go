package changelog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
)

// A segment's name says whether it is signed, so that a listing can choose among segments. One that says so and is not is damaged.
const signedSuffix = ".signed"

func sumOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

var errOtherLineageFile = errors.New(lineageFile + " has changed since the segment was signed")

// checkSignature takes the part of a file after its header, and returns the records that the header vouches for.
func (s Segment) checkSignature(h header, line, rest []byte) (records []byte, v signature.Verdict, err error) {
	if !s.signed {
		return rest, signature.None(), s.of.trust.Admit(signature.None())
	}
	envelope, records, _ := bytes.Cut(rest, []byte("\n"))
	signed, err := signature.Open(envelope, signature.Segment)
	switch {
	case err != nil:
	case !bytes.Equal(signed.Payload, line) || h.RecordsSHA256 != sumOf(records) || h.Writer != s.writer:
		err = errors.New("the file has changed since it was signed")
	case s.of.sum != "" && h.LineageSHA256 != s.of.sum:
		err = errOtherLineageFile
	}
	if err != nil {
		return nil, v, fmt.Errorf("%w: %w", signature.ErrWrong, err)
	}
	v = s.of.trust.Judge(signed, h.Until)
	return records, v, s.of.trust.Admit(v)
}

// signedPart returns the log and the bases without what is unsigned.
func (log Log) signedPart(bases []Base) (Log, []Base) {
	var signed Log
	for _, l := range log {
		part := *l
		part.segments = slices.DeleteFunc(slices.Clone(l.segments), func(s Segment) bool { return !s.signed })
		for i := range part.segments {
			part.segments[i].disputed, part.segments[i].closedBy = false, time.Time{}
		}
		if part.predecessor = nil; len(part.segments) > 0 {
			signed = append(signed, &part)
		}
	}
	signed.order()
	return signed, slices.DeleteFunc(slices.Clone(bases), func(b Base) bool { return !b.Signed })
}

// preferSigned answers a question from the signed part of the log if it can, and otherwise from all of it.
// If neither has an answer, the error is that of the signed part, so that no hint leads to unsigned data.
func preferSigned[T any](log Log, bases []Base, ask func(Log, []Base) (T, error)) (answer T, isSigned bool, err error) {
	signed, signedBases := log.signedPart(bases)
	if len(signed.Ranges(signedBases)) == 0 {
		answer, err = ask(log, bases)
		return answer, false, err
	}
	answer, err = ask(signed, signedBases)
	if !isRefusal(err) {
		return answer, true, err
	}
	if unsigned, unsignedErr := ask(log, bases); !isRefusal(unsignedErr) {
		return unsigned, false, unsignedErr
	}
	return answer, true, err
}

// warnOfUnsignedEnd names the writes that are left out since they come after the signed ones.
func (log Log) warnOfUnsignedEnd(signed Log, bases []Base, report progress.Reporter) {
	until := signed.Until()
	for _, b := range bases {
		if b.Signed {
			until = later(until, b.Created)
		}
	}
	for _, r := range log.Ranges(bases) {
		if end := r.of.end(); !end.signed && end.Last == r.To.Revision && r.To.Time.After(until) {
			report.Warn("skipping the unsigned end of the change log, up to revision %d in the lineage %s: nothing vouches for it, so it is used only if you name a revision", r.To.Revision, r.Lineage)
		}
	}
}

// endTries bounds the reading at the end of a lineage whose segments are all forged, archived or from an earlier CA.
const endTries = 16

// CheckEnds reads each lineage's last signed segments, since names alone can be forged. It returns the lineages whose lineage.json is unchanged,
// and when the log ends: by its last good signature, or by its names if nothing is signed. The end is zero if no signature is good.
func (log Log) CheckEnds(ctx context.Context) (unchanged Log, end time.Time, faults []error) {
	anySigned := false
	for _, l := range log {
		signed := slices.DeleteFunc(slices.Clone(l.segments), func(s Segment) bool { return !s.signed })
		slices.SortFunc(signed, func(a, b Segment) int { return b.Until.Compare(a.Until) })
		anySigned = anySigned || len(signed) > 0
		until, isChanged, fault := lastGood(ctx, signed[:min(len(signed), endTries)])
		if isChanged {
			fault = fmt.Errorf("the lineage %s is not pruned: %w", l.ID, errOtherLineageFile)
		} else {
			unchanged = append(unchanged, l)
		}
		if end = later(end, until); fault != nil {
			faults = append(faults, fault)
		}
	}
	if !anySigned {
		end = log.Until()
	}
	return unchanged, end, faults
}

// SignedIsArchived reports whether no segment that is named as signed can be read. Adding files to a log cannot make that true.
func (log Log) SignedIsArchived() bool {
	return !slices.ContainsFunc(log, func(l *Lineage) bool {
		return slices.ContainsFunc(l.segments, func(s Segment) bool { return s.signed && !s.Archived })
	})
}

// lastGood takes segments that are newest first. One that is archived or from an earlier CA is no fault.
func lastGood(ctx context.Context, segments []Segment) (until time.Time, lineageChanged bool, fault error) {
	for _, s := range segments {
		s, err := s.final(ctx)
		if err == nil {
			_, err = s.fetch(ctx, nil)
		}
		damage, isDamage := errors.AsType[*Damage](err)
		switch {
		case err == nil:
			return s.Until, false, fault
		case isDamage && errors.Is(damage.Err, errOtherLineageFile):
			lineageChanged = true
		case isDamage && !errors.Is(damage.Err, signature.ErrUntrusted):
			fault = cmp.Or(fault, err)
		}
	}
	return until, lineageChanged, fault
}

// readEach also notes who signed the segments.
func (p *Plan) readEach(ctx context.Context, identities seal.Identities, visit func(contents, error) error) error {
	if !p.Signed {
		p.Signature = signature.None()
	}
	return readEach(ctx, p.segments, identities, func(c contents, err error) error {
		if err == nil {
			p.Signature = p.Signature.And(c.signature)
		}
		return visit(c, err)
	})
}
