package kube

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Sample stands for all stored values of one type that have the same encryption key, or that are not encrypted.
type Sample struct {
	// Type is empty for values of a type that Kubernetes does not define, and that has no CRD.
	Type schema.GroupResource
	// Sealed is nil if the values are not encrypted.
	Sealed *Sealed
}

// KeyNames returns the names of the samples' encryption keys, sorted and each once.
func KeyNames(samples []Sample) []string {
	names := map[string]bool{}
	for _, sample := range samples {
		if sample.Sealed != nil {
			names[sample.Sealed.KeyName()] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// providers are those of one entry in an encryption configuration.
type providers struct {
	types    []schema.GroupResource
	keys     Keyring
	identity bool
}

// The reasons why an API server cannot read a value. Each completes a sentence about the API server.
var (
	ErrNoIdentity = errors.New("has no identity provider for them")
	ErrKeyMissing = errors.New("has no such key")
	ErrKeyDiffers = errors.New("has a different key under that name")
	ErrKeyUnused  = errors.New("has that key only for other types")
)

// Reads returns nil if an API server with this configuration can read the sample. It tries only the providers of the sample's type.
func (k Keyring) Reads(sample Sample) error {
	entries := k.entriesFor(sample.Type)
	if sample.Sealed == nil {
		if len(entries) == 0 || slices.ContainsFunc(entries, func(p providers) bool { return p.identity }) {
			return nil
		}
		return ErrNoIdentity
	}
	if sample.Type.Empty() {
		return k.Opens(*sample.Sealed)
	}
	var own Keyring
	for _, entry := range entries {
		own = own.With(entry.keys)
	}
	err := own.Opens(*sample.Sealed)
	if errors.Is(err, ErrKeyMissing) && k.Opens(*sample.Sealed) == nil {
		return ErrKeyUnused
	}
	return err
}

// entriesFor follows the API server: the entries that name the type count together, and only if there are none does a wildcard apply.
func (k Keyring) entriesFor(t schema.GroupResource) []providers {
	if t.Empty() {
		return nil
	}
	for _, pattern := range append([]schema.GroupResource{t}, wildcardsFor(t)...) {
		entries := slices.DeleteFunc(slices.Clone(k.entries), func(p providers) bool { return !slices.Contains(p.types, pattern) })
		if len(entries) > 0 {
			return entries
		}
	}
	return nil
}

func wildcardsFor(t schema.GroupResource) []schema.GroupResource {
	return []schema.GroupResource{{Group: t.Group, Resource: "*"}, {Group: "*", Resource: "*"}}
}

// CheckOrder returns an error if a type comes after a wildcard that covers it. An API server does not start with such a configuration.
func (k Keyring) CheckOrder() error {
	var earlier []schema.GroupResource
	for _, entry := range k.entries {
		for _, t := range entry.types {
			if slices.ContainsFunc(wildcardsFor(t), func(wildcard schema.GroupResource) bool { return slices.Contains(earlier, wildcard) }) {
				return fmt.Errorf("the encryption configuration lists %.80q after a wildcard that covers it", t.String())
			}
			earlier = append(earlier, t)
		}
	}
	return nil
}
