package upstream

import (
	"errors"
	"fmt"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const encryptionFlag = masterfiles.EncryptionFlag

// encryptionFile is where the API server's encryption configuration is on the host, or "".
func encryptionFile(m *cluster.Master) string {
	api := m.Program(staticpods.APIServer)
	return api.HostPath(api.Flags()[encryptionFlag])
}

func readKeyring(m *cluster.Master, files cluster.Files) {
	file, flag := encryptionFile(m), m.Flags(staticpods.APIServer)[encryptionFlag]
	switch {
	case flag == "":
	case file == "":
		m.KeyringErr = fmt.Errorf("the encryption configuration %s is missing", flag)
	case files[file] == nil:
		m.KeyringErr = fmt.Errorf("the encryption configuration %s is missing", file)
	default:
		if m.Keyring, m.KeyringErr = kube.ParseKeyring(files[file]); m.KeyringErr != nil {
			m.KeyringErr = fmt.Errorf("%s: %w", file, m.KeyringErr)
		}
	}
}

// encryptionFix says how to make a master's API server read the data. Each change leaves the live data readable where
// that is possible, since a rollback needs it.
func encryptionFix(m *cluster.Master) func(reason error) outcome.Hint {
	const copies = "the extract command writes out the backup's copy"
	file := encryptionFile(m)
	return func(reason error) outcome.Hint {
		switch {
		case file == "":
			return outcome.Hintf("give the API server its encryption configuration again, with --%s and a mount for the file; %s of that file and of the manifest", encryptionFlag, copies)
		case errors.Is(reason, kube.ErrNoIdentity):
			return outcome.Hintf("in %s, add \"- identity: {}\" as the last provider for those types; remove it only after you have rewritten those objects, which encrypts them", file)
		case errors.Is(reason, kube.ErrKeyDiffers):
			return outcome.Hintf("keep a copy of %s, which a rollback needs; then give that key its old secret again; %s", file, copies)
		case errors.Is(reason, kube.ErrKeyUnused):
			return outcome.Hintf("in %s, add that key to the providers for those types, after those that are there", file)
		}
		return outcome.Hintf("in %s, add that key to the providers for those types, after those that are there; %s", file, copies)
	}
}
