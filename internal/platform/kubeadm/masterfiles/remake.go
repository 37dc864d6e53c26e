package masterfiles

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Made is the files that a machine is to have.
type Made struct {
	hostfiles.Tree
	// Template is the old master that they are made from.
	Template runs.Machine
	// Signed lists the files that have a new certificate.
	Signed []string
	// LeftOut says, by name, why the machine does not get one of the other static pods.
	LeftOut map[string]string
}

// remaking turns one master's files into those of a machine.
type remaking struct {
	Site
	Made
	// old is the template as it was, and place the one that is being filled.
	old   Master
	place runs.Place
	host  cluster.Machine
	moves readdress.Moves
}

func (s Site) begin(place runs.Place) (*remaking, error) {
	template, err := s.templateFor(place)
	if err != nil {
		return nil, err
	}
	old := s.Masters[template.Old.Name]
	r := &remaking{Site: s, Made: Made{Tree: old.Clone(), Template: template.Old, LeftOut: map[string]string{}}, old: old, place: place}
	r.moves = r.addressMoves()
	return r, nil
}

// Make returns the files of the machine that takes a place. The control plane's manifests are parked if the machine is blank
// or has a new address, so that no etcd starts before it has data (invariant 5).
func (s Site) Make(place runs.Place, host cluster.Machine) (Made, error) {
	r, err := s.begin(place)
	if err != nil {
		return Made{}, err
	}
	r.host = host
	r.rewriteTexts()
	if place.Blank || place.Moves() {
		if err := r.parkControlPlane(); err != nil {
			return Made{}, err
		}
	}
	if place.Blank {
		r.leaveOutPods()
		if err := r.configureKubelet(); err != nil {
			return Made{}, err
		}
	}
	if err := r.signCertificates(); err != nil {
		return Made{}, err
	}
	if place.Blank {
		r.hideKeys()
	}
	return r.Made, nil
}

// hideKeys makes up for the modes of the old folders, which a backup does not have (invariant 11). A pod that may not run as root keeps its access.
func (r *remaking) hideKeys() {
	for _, file := range r.Files() {
		needsAccess := func(pod staticpods.Manifest) bool {
			return r.old.Uses(pod, file.Path) && (pod.Component == "" || bytes.Contains(pod.Text(), []byte("runAsUser")))
		}
		if holdsKey.Match(file.Data) && !slices.ContainsFunc(slices.Concat(r.old.ControlPlane(), r.old.Others), needsAccess) {
			file.Mode &^= 0o007
			r.Put(file)
		}
	}
}

var holdsKey = regexp.MustCompile(`PRIVATE KEY-----|client-key-data|EncryptionConfig`)

// Manifests returns only the control plane's manifests that Make would give a machine.
func (s Site) Manifests(place runs.Place) (map[staticpods.Component]staticpods.Manifest, error) {
	r, err := s.begin(place)
	if err != nil {
		return nil, err
	}
	pods := map[staticpods.Component]staticpods.Manifest{}
	for component, pod := range r.old.Pods {
		if pods[component], err = r.rewriteManifest(pod); err != nil {
			return nil, err
		}
	}
	return pods, nil
}

// isSibling is true if the files are another master's.
func (r *remaking) isSibling() bool { return r.Template != r.place.Old }

// successor returns the machine that the new files have where the template's had an old one. The template and the machine
// change places, so a list of all masters stays complete, and a list of the other masters stays right.
func (r *remaking) successor(old runs.Machine) runs.Machine {
	switch old {
	case r.Template:
		return r.place.New
	case r.place.Old:
		old = r.Template
	}
	i := slices.IndexFunc(r.Places, func(p runs.Place) bool { return p.Old == old })
	return cmp.Or(r.Places[i].New, old)
}

func (r *remaking) addressMoves() (moves readdress.Moves) {
	olds := []runs.Machine{r.Template}
	for _, p := range r.Places {
		if !p.Old.IsZero() {
			olds = append(olds, p.Old)
		}
	}
	for _, old := range olds {
		for i, from := range old.Addresses() {
			// A kubelet that was not told its address may have reported the virtual one.
			isVirtual := from == hostOf(r.API.From) && from != old.Address() && from != old.ServesAt()
			if !isVirtual {
				moves = append(moves, readdress.Move{From: from, To: r.successor(old).Addresses()[i]})
			}
		}
	}
	return moves
}

func hostOf(hostPort string) string { return cluster.Host("https://" + hostPort) }
func portOf(hostPort string) string { return cluster.Port("https://" + hostPort) }

// IsCredential reports whether a file holds a key, a certificate or a kubeconfig.
func IsCredential(data []byte) bool {
	return bytes.Contains(data, []byte("-----BEGIN ")) || parseKubeconfig(data) != nil
}

func isText(data []byte) bool { return utf8.Valid(data) && !bytes.Contains(data, []byte{0}) }

// rewriteTexts changes the addresses in every file but the control plane's manifests, the kubeconfigs and the certificates.
func (r *remaking) rewriteTexts() {
	for _, file := range r.Files() {
		uses := func(pod staticpods.Manifest) bool { return r.old.Uses(pod, file.Path) }
		isManifest := func(pod staticpods.Manifest) bool { return r.Resolve(r.old.PathOf(pod)) == file.Path }
		switch {
		case !isText(file.Data) || IsCredential(file.Data) || slices.ContainsFunc(r.old.ControlPlane(), isManifest):
		case slices.ContainsFunc(r.old.Others, uses):
			r.Write(file.Path, []byte(r.rewriteForOtherPods(string(file.Data))))
		default:
			r.Write(file.Path, []byte(r.moves.In(string(file.Data))))
		}
	}
}

// parkControlPlane also leaves out stray copies of those manifests, which the kubelet would run.
func (r *remaking) parkControlPlane() error {
	for _, file := range r.Read(1, r.old.ManifestDir, cluster.ParkingDir) {
		if pod, err := staticpods.Parse(path.Base(file.Path), file.Data); err == nil && pod.Component != "" {
			r.Delete(file.Path)
		}
	}
	for _, pod := range r.old.ControlPlane() {
		rewritten, err := r.rewriteManifest(pod)
		if err != nil {
			return err
		}
		file, _ := r.old.Get(r.old.PathOf(pod))
		file.Path, file.Data = path.Join(cluster.ParkingDir, pod.File), rewritten.Text()
		r.Put(file)
	}
	r.Folders = append(r.Folders, r.Resolve(r.old.ManifestDir))
	return nil
}

var etcdServersFlag = regexp.MustCompile(`--etcd-servers=[^\s"']+`)

func (r *remaking) rewriteManifest(pod staticpods.Manifest) (staticpods.Manifest, error) {
	text := etcdServersFlag.ReplaceAllStringFunc(r.moves.In(string(pod.Text())), r.withoutDroppedServers)
	if pod.Component == staticpods.Etcd {
		name := regexp.MustCompile(`(-name[= ]|ETCD_NAME"?,?\s+"?value"?: *"?)` + regexp.QuoteMeta(r.Template.Name) + `(["'\s,\]}]|$)`)
		text = name.ReplaceAllString(text, "${1}"+strings.ReplaceAll(r.place.New.Name, "$", "$$")+"${2}")
	}
	rewritten, err := staticpods.Parse(pod.File, []byte(text))
	if err != nil || pod.Component != staticpods.Etcd {
		return rewritten, err
	}
	flags := rewritten.Flags()
	made := snapshot.Member{PeerURLs: cluster.SplitList(flags["initial-advertise-peer-urls"])}
	if r.Template != r.place.New && (cmp.Or(flags["name"], "default") != r.place.New.Name || !cluster.SharePeerURL(made, r.place.New.Member())) {
		return rewritten, fmt.Errorf("the etcd manifest of %s cannot be changed into one for %s at %s", r.Template.Name, r.place.New.Name, r.place.New.URL)
	}
	if !r.place.Blank || !r.isSibling() && !r.isRearranged() {
		return rewritten, nil
	}
	// The template's list names the old machines, and a first master's manifest would bootstrap a new cluster if its data were ever lost.
	var members []snapshot.Member
	for _, machine := range r.newMachines(staticpods.Etcd) {
		members = append(members, machine.Member())
	}
	join, err := service.JoinOf(members)
	if err != nil {
		return rewritten, err
	}
	return service.Joining(rewritten, join)
}

func (r *remaking) withoutDroppedServers(flag string) string {
	name, list, _ := strings.Cut(flag, "=")
	return name + "=" + strings.Join(slices.DeleteFunc(strings.Split(list, ","), func(server string) bool {
		isAt := func(m runs.Machine) bool { return m.Address() == cluster.Host(server) }
		isDropped := slices.ContainsFunc(r.Places, func(p runs.Place) bool { return p.New.IsZero() && isAt(p.Old) })
		return isDropped && !slices.ContainsFunc(r.newMachines(staticpods.Etcd), isAt)
	}), ",")
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
