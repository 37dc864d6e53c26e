package cluster

import "github.com/etcd-restore/etcd-restore/internal/engine"

// Runs have their folders outside the data directory where they can: kubeadm upgrade copies all that is in it,
// kubeadm reset deletes it, and Red Hat's scripts fail on files that they do not know.
const (
	// StateWorkDir also has what runs keep of the masters' files.
	StateWorkDir  = engine.StateDir + "/data"
	siblingSuffix = ".etcd-restore-data"
)

// workDir chooses a folder on the data's own mount, since the swap is a rename. sharedWith is what describe_disk
// found on that mount. The result is "" if only the data directory itself will do.
func workDir(dataDir, sharedWith string) string {
	switch sharedWith {
	case "state":
		return StateWorkDir
	case "parent":
		return dataDir + siblingSuffix
	}
	return ""
}

// WorkDirs lists every folder outside a data directory that a run may have chosen. dataDir may be "".
func WorkDirs(dataDir string) []string {
	if dataDir == "" {
		return []string{StateWorkDir}
	}
	return []string{StateWorkDir, dataDir + siblingSuffix}
}
