package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"time"
)

const (
	serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"
	cniFile        = "/etc/cni/net.d/10-lab.conf"
	cniConfig      = `{"cniVersion": "0.4.0", "name": "lab", "type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": %q, "dataDir": "/run/cni-ipam"}}`
)

type node struct {
	Metadata struct{ Name string }
	Spec     struct{ PodCIDR string }
	Status   struct {
		Addresses []struct{ Type, Address string }
	}
}

// network holds what the agent has set up on its node.
type network struct {
	self    string
	podCIDR string
	routes  map[string]string // The address of the node that has each pod range.
}

// routePods believes the API, as real agents do: the pods of a Node that it does not list cannot be reached.
func routePods(self string) error {
	ca, err := os.ReadFile(serviceAccount + "ca.crt")
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	client := &http.Client{Timeout: requestTimeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	local := network{self: self}
	for ; ; time.Sleep(time.Second) {
		nodes, err := listNodes(client)
		if err == nil {
			err = local.follow(nodes)
		}
		if err != nil {
			log.Print(err)
		}
	}
}

func listNodes(client *http.Client) ([]node, error) {
	token, err := os.ReadFile(serviceAccount + "token")
	if err != nil {
		return nil, err
	}
	url := "https://" + os.Getenv("KUBERNETES_SERVICE_HOST") + "/api/v1/nodes?resourceVersion=0"
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("list Nodes: %s", response.Status)
	}
	var list struct{ Items []node }
	err = json.NewDecoder(response.Body).Decode(&list)
	return list.Items, err
}

func (n *network) follow(nodes []node) error {
	routes := map[string]string{}
	var errs []error
	for _, other := range nodes {
		if other.Spec.PodCIDR == "" {
			continue
		}
		if other.Metadata.Name == n.self {
			errs = append(errs, n.configure(other.Spec.PodCIDR))
			continue
		}
		for _, address := range other.Status.Addresses {
			if address.Type == "InternalIP" {
				routes[other.Spec.PodCIDR] = address.Address
			}
		}
	}
	for podCIDR := range n.routes {
		if routes[podCIDR] == "" {
			errs = append(errs, route("del", podCIDR))
		}
	}
	for podCIDR, via := range routes {
		if n.routes[podCIDR] == via {
			continue
		}
		if err := route("replace", podCIDR, "via", via); err != nil {
			delete(routes, podCIDR)
			errs = append(errs, err)
		}
	}
	n.routes = routes
	return errors.Join(errs...)
}

func (n *network) configure(podCIDR string) error {
	if podCIDR == n.podCIDR {
		return nil
	}
	if err := os.WriteFile(cniFile, fmt.Appendf(nil, cniConfig, podCIDR), 0o600); err != nil {
		return err
	}
	n.podCIDR = podCIDR
	return nil
}

func route(args ...string) error {
	out, err := exec.Command("busybox", append([]string{"ip", "route"}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("ip route %v: %w: %s", args, err, out)
	}
	return nil
}
