package checks

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// unreadable is the types that an API server cannot read for one reason.
type unreadable struct {
	keyName string
	reason  error
	types   []string
}

// Keys checks that an API server can read each type in the data. unread is why its keyring could not be read.
// fix returns the next step for one of the reasons that kube.Keyring.Reads gives.
func (f *Findings) Keys(node string, keyring kube.Keyring, unread error, samples []kube.Sample, fix func(reason error) outcome.Hint) {
	if unread != nil {
		f.Fault(EncryptionKeys, node, outcome.Hintf("put the encryption configuration back; the extract command writes out the backup's copy"), "%v", unread)
		return
	}
	if err := keyring.CheckOrder(); err != nil {
		f.Fault(EncryptionKeys, node, outcome.Hintf("move that type's entry above the wildcard's"), "%v, so the API server would not start", err)
		return
	}
	for _, u := range findUnreadable(keyring, samples) {
		if errors.Is(u.reason, kube.ErrNoIdentity) {
			f.Fault(EncryptionKeys, node, fix(u.reason), "the data has %s that are not encrypted, and the API server %v, so it could not read them", someOf(u.types), u.reason)
		} else {
			f.Fault(EncryptionKeys, node, fix(u.reason), "the data has %s that are encrypted with %s, and the API server %v", someOf(u.types), u.keyName, u.reason)
		}
	}
}

func findUnreadable(keyring kube.Keyring, samples []kube.Sample) []unreadable {
	var found []unreadable
	for _, sample := range samples {
		problem := unreadable{reason: keyring.Reads(sample)}
		if problem.reason == nil {
			continue
		}
		if sample.Sealed != nil {
			problem.keyName = sample.Sealed.KeyName()
		}
		i := slices.IndexFunc(found, func(u unreadable) bool { return u.keyName == problem.keyName && errors.Is(u.reason, problem.reason) })
		if i < 0 {
			i = len(found)
			found = append(found, problem)
		}
		name := sample.Type.String()
		if name == "" {
			name = "objects"
		}
		if !slices.Contains(found[i].types, name) {
			found[i].types = append(found[i].types, name)
		}
	}
	return found
}

// someOf lists the first few names, and counts the rest.
func someOf(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
