package masterfiles

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"fmt"
	"net"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const (
	bootstrapKubeconfig = "/etc/kubernetes/bootstrap-kubelet.conf"
	servingCertificate  = kubeletPKI + "/kubelet-server-current.pem"
)

var (
	// providerID belongs to one machine. The cloud's controller finds the new machine's.
	providerID = regexp.MustCompile(`--provider-id[= ][^\s"']+|(?m)^providerID:.*$`)
	nameFlag   = regexp.MustCompile(`--hostname-override[= ][^\s"']+`)
	argsLine   = regexp.MustCompile(`(?m)^KUBELET_KUBEADM_ARGS="`)
)

func (m Master) kubeletFiles() []nodes.File { return m.Read(1, KubeletPaths(m.Tree)...) }

// IsKubeletFile reports whether the kubelet reads a file when it starts.
func (m Master) IsKubeletFile(name string) bool {
	return slices.ContainsFunc(m.Read(1, append(KubeletPaths(m.Tree), kubeletPKI, KubeletKubeconfig)...), func(file nodes.File) bool { return m.Resolve(file.Path) == name })
}

func (m Master) hasKubeletConfig() bool {
	return slices.ContainsFunc(m.kubeletFiles(), func(file nodes.File) bool {
		return file.Path != cluster.KubeletInstance && strings.Contains(string(file.Data), "KubeletConfiguration")
	})
}

// OverridesHostname reports whether the kubelet is told its Node's name.
func (m Master) OverridesHostname() bool {
	return slices.ContainsFunc(m.kubeletFiles(), func(file nodes.File) bool { return nameFlag.Match(file.Data) })
}

func (m Master) caFile() string {
	return cmp.Or(m.file(staticpods.APIServer, "client-ca-file"), defaultCA)
}

// kubeletCredentials returns nil unless the master has both its kubelet's certificate and the key.
func (m Master) kubeletCredentials() (*x509.Certificate, crypto.Signer) {
	files := cluster.Files{KubeletKubeconfig: m.Data(KubeletKubeconfig)}
	_, user := files.Kubeconfig(KubeletKubeconfig)
	content := func(name string) []byte {
		if embedded, found := files[name]; found {
			return embedded
		}
		return m.Data(name)
	}
	// An old kubeadm left the first certificate in the kubeconfig, while the kubelet has long had newer ones.
	for _, pair := range [][2]string{{KubeletCertificate, KubeletCertificate}, {user.Cert, user.Key}} {
		if certificates, key := pki.Certificates(content(pair[0])), pki.Key(content(pair[1])); len(certificates) > 0 && pki.Matches(key, certificates[0]) {
			return certificates[0], key
		}
	}
	return nil, nil
}

// configureKubelet gives a blank host's kubelet its own name and credentials, and what the template's files lack.
func (r *remaking) configureKubelet() error {
	r.Delete(bootstrapKubeconfig) // Its token has expired, or belongs to another machine.
	if r.place.New.Node == "" {
		return nil
	}
	for _, file := range (Master{Tree: r.Tree}).kubeletFiles() {
		text := nameFlag.ReplaceAllLiteral(file.Data, []byte("--hostname-override="+r.place.New.Node))
		if r.isSibling() || r.place.Moves() {
			text = providerID.ReplaceAll(text, nil)
		}
		r.Write(file.Path, text)
	}
	r.completeSettings()
	r.dropOldCertificates()
	return r.writeCredentials()
}

// completeSettings makes what kubeadm would, from the cluster's data.
func (r *remaking) completeSettings() {
	var node objects.Node
	if i := slices.IndexFunc(r.Nodes, func(n objects.Node) bool { return n.Name == r.Template.Node }); i >= 0 {
		node = r.Nodes[i]
	}
	put := func(name, text string) { r.Put(nodes.File{Path: name, Mode: 0o644, Data: []byte(text)}) }
	if !r.Has(cluster.KubeletConfig) && r.KubeletConfig != "" {
		put(cluster.KubeletConfig, r.KubeletConfig)
		// kubeadm 1.34 and later read this when they upgrade the node.
		put(cluster.KubeletInstance, "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncontainerRuntimeEndpoint: "+node.RuntimeEndpoint()+"\n")
	}
	if !r.Has(cluster.KubeletFlags) {
		flags := "--container-runtime-endpoint=" + node.RuntimeEndpoint()
		address := r.place.New.Addresses()[2]
		if address == hostOf(r.API.From) {
			address = r.place.New.ServesAt()
		}
		if isIP(address) {
			flags += " --node-ip=" + address
		}
		if node.HasCloudProvider() {
			flags += " --cloud-provider=external"
		}
		put(cluster.KubeletFlags, `KUBELET_KUBEADM_ARGS="`+flags+"\"\n")
	}
	if !(Master{Tree: r.Tree}).OverridesHostname() && strings.ToLower(r.host.Hostname) != r.place.New.Node {
		r.Write(cluster.KubeletFlags, argsLine.ReplaceAllLiteral(r.Data(cluster.KubeletFlags), []byte(`KUBELET_KUBEADM_ARGS="--hostname-override=`+r.place.New.Node+" ")))
	}
}

// dropOldCertificates leaves only the serving certificates that the kubelet could not make again by itself.
func (r *remaking) dropOldCertificates() {
	var kept []string
	if r.authorities().signerOf(r.Data(kubeletPKI+"/kubelet.crt")) != nil {
		kept = append(kept, kubeletPKI+"/kubelet.crt", kubeletPKI+"/kubelet.key")
	}
	serving := r.Data(servingCertificate)
	for _, file := range r.Read(1, kubeletPKI) {
		if !slices.Contains(kept, file.Path) {
			r.Delete(file.Path)
		}
	}
	if r.authorities().signerOf(serving) != nil {
		r.writeCurrent(servingCertificate, serving)
	}
}

// writeCurrent writes a certificate as the kubelet does. It renews one only if that is a link.
func (r *remaking) writeCurrent(link string, data []byte) {
	target := strings.Replace(path.Base(link), "-current", "-restored", 1)
	r.Links[path.Join(r.Resolve(kubeletPKI), path.Base(link))] = target
	r.Write(link, data)
}

// writeCredentials leaves the kubelet as kubeadm's last phase does, with a kubeconfig that follows each renewal.
// The certificate gets the machine's name afterwards, like every other.
func (r *remaking) writeCredentials() error {
	certificate, key := r.old.kubeletCredentials()
	var issued []byte
	if certificate != nil {
		issued = pki.CertificatePEM(certificate)
	} else {
		ca := r.authorities().keyFor(r.old.Data(r.old.caFile()))
		if ca == nil {
			return nil // That is among the lacks.
		}
		var err error
		if key, err = pki.NewKey(nil); err != nil {
			return err
		}
		if issued, err = ca.Sign(pki.Client(nodeUser+r.Template.Node, "system:nodes"), key.Public(), r.Now); err != nil {
			return err
		}
	}
	keyText, err := pki.KeyPEM(key)
	if err != nil {
		return fmt.Errorf("the kubelet's key: %w", err)
	}
	r.writeCurrent(KubeletCertificate, append(issued, keyText...))

	config := parseKubeconfig(r.Data(KubeletKubeconfig))
	if config == nil {
		server := "https://" + cmp.Or(r.API.From, net.JoinHostPort(r.Template.ServesAt(), r.old.APIPort()))
		config = &clientcmdapi.Config{Clusters: map[string]*clientcmdapi.Cluster{"kubernetes": {Server: server, CertificateAuthorityData: r.old.Data(r.old.caFile())}}}
	}
	user := nodeUser + r.place.New.Node
	config.AuthInfos = map[string]*clientcmdapi.AuthInfo{user: {ClientCertificate: KubeletCertificate, ClientKey: KubeletCertificate}}
	clusterName := currentCluster(config)
	config.CurrentContext = user + "@" + clusterName
	config.Contexts = map[string]*clientcmdapi.Context{config.CurrentContext: {Cluster: clusterName, AuthInfo: user}}
	text, err := clientcmd.Write(*config)
	r.Write(KubeletKubeconfig, text)
	return err
}
