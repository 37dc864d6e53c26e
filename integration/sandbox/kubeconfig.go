package sandbox

import (
	"encoding/base64"
	"fmt"
	"os"

	"sigs.k8s.io/yaml"
)

const kubeconfigFormat = `apiVersion: v1
kind: Config
clusters:
- cluster:
    certificate-authority-data: %[1]s
    server: %[2]s
  name: kubernetes
contexts:
- context:
    cluster: kubernetes
    user: %[3]s
  name: %[3]s@kubernetes
current-context: %[3]s@kubernetes
users:
- name: %[3]s
  user:
%[4]s`

func formatKubeconfig(server string, ca identity, name, user string) []byte {
	return fmt.Appendf(nil, kubeconfigFormat, base64.StdEncoding.EncodeToString(ca.certPEM), server, name, user)
}

func embeddedUser(id identity) string {
	return fmt.Sprintf("    client-certificate-data: %s\n    client-key-data: %s\n",
		base64.StdEncoding.EncodeToString(id.certPEM), base64.StdEncoding.EncodeToString(id.keyPEM))
}

func userInFile(path string) string {
	return fmt.Sprintf("    client-certificate: %[1]s\n    client-key: %[1]s\n", path)
}

// loadKubeconfig reads a kubeconfig in either of the forms above.
func (n *Node) loadKubeconfig(file string) (*apiClient, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var config struct {
		Clusters []struct {
			Cluster struct {
				Server string
				CA     []byte `json:"certificate-authority-data"`
			}
		}
		Users []struct {
			User struct {
				Cert []byte `json:"client-certificate-data"`
				Key  []byte `json:"client-key-data"`
				File string `json:"client-certificate"`
			}
		}
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(config.Clusters) != 1 || len(config.Users) != 1 {
		return nil, fmt.Errorf("%s: want one cluster and one user", file)
	}
	cluster, user := config.Clusters[0].Cluster, config.Users[0].User
	if user.File != "" {
		if user.Cert, err = os.ReadFile(n.Path(user.File)); err != nil {
			return nil, err
		}
		user.Key = user.Cert
	}
	secure, err := tlsConfig(cluster.CA, user.Cert, user.Key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return newAPIClient(cluster.Server, secure), nil
}
