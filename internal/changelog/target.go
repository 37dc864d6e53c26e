package changelog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
)

// Target is the point that the operator asked for, in one of three ways. The zero value asks for none.
type Target struct {
	Time     time.Time
	Revision int64
	Latest   bool
	// Lineage, if set, is the ID of the only one to look in.
	Lineage string
}

// IsSet reports whether a point was asked for.
func (t Target) IsSet() bool { return t.Latest || t.Revision > 0 || !t.Time.IsZero() }

func (t Target) String() string {
	switch {
	case t.Latest:
		return "the newest data"
	case t.Revision > 0:
		return fmt.Sprint("revision ", t.Revision)
	}
	return Time(t.Time)
}

// Plan is a base, and the segments that take it to a revision.
type Plan struct {
	Lineage  string
	Base     Base
	Revision int64
	// Signed is true if both the point and the way to it were found without any unsigned file.
	Signed bool
	// Signature is the verdict on the segments that have been read.
	Signature signature.Verdict
	segments  []Segment
}

// Plan finds the way to a point, or refuses it and names the nearest good ones. For a time it reads a segment of each follower.
func (log Log) Plan(ctx context.Context, bases []Base, t Target, identities seal.Identities) (Plan, error) {
	if err := log.expandAround(ctx, t.Time); err != nil {
		return Plan{}, err
	}
	for {
		plan, isSigned, err := preferSigned(log, bases, func(log Log, bases []Base) (Plan, error) { return log.plan(ctx, bases, t, identities) })
		if plan.Signed = isSigned; err != nil {
			return plan, err
		}
		if changed, err := log.expandFor(ctx, plan); !changed || err != nil {
			return plan, err
		}
	}
}

func isRefusal(err error) bool {
	refusal, is := errors.AsType[*outcome.Error](err)
	return is && refusal.Code == outcome.Refused
}

func (log Log) plan(ctx context.Context, bases []Base, t Target, identities seal.Identities) (Plan, error) {
	ranges := slices.DeleteFunc(log.Ranges(bases), func(r Range) bool { return t.Lineage != "" && r.Lineage != t.Lineage })
	if !t.Time.IsZero() {
		r, revision, err := log.atTime(ctx, ranges, bases, t, identities)
		if err != nil {
			return Plan{}, err
		}
		return r.planTo(revision), nil
	}
	holding := slices.DeleteFunc(slices.Clone(ranges), func(r Range) bool { return t.Revision < r.From.Revision || t.Revision > r.To.Revision })
	if len(holding) == 0 {
		return Plan{}, log.refusal(ranges, bases, t)
	}
	return holding[0].planTo(t.Revision), requireSameWrites(holding, t)
}

func (r Range) planTo(revision int64) Plan {
	base := r.baseFor(revision)
	return Plan{Lineage: r.Lineage, Base: base, Revision: revision, segments: r.chain.between(base.Revision, revision)}
}

// requireSameWrites refuses a target that means different data in the ranges that hold it. They are oldest first.
func requireSameWrites(holding []Range, t Target) error {
	first := holding[0]
	for _, other := range holding[1:] {
		if !first.of.hasSameWrites(other.of) {
			return outcome.New(outcome.Refused, "%s is in more than one lineage (unbroken part of the change log), and their data differs", t).
				Hint("choose with --lineage %s or --lineage %s; etcd-restore list shows their times", first.Lineage, other.Lineage)
		}
	}
	return nil
}
