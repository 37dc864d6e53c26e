package main

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

// credentials makes the configmaps and secrets that no controller here ever changes.
type credentials struct {
	site
	kubeCA, etcdCA, etcdClient, admin, tokenSigner identity
}

func newCredentials(s site) credentials {
	c := credentials{
		site:   s,
		kubeCA: newAuthority("kube-signer"), etcdCA: newAuthority("etcd-signer"), tokenSigner: newAuthority("token-signer"),
	}
	c.etcdClient = c.etcdCA.issueClient("etcd", "system:etcd")
	c.admin = c.kubeCA.issueClient("system:admin", "system:masters")
	return c
}

func (c credentials) byOperand() map[string]resources {
	return map[string]resources{
		etcd.Name:              c.forEtcd(),
		apiServer.Name:         c.forAPIServer(),
		controllerManager.Name: c.forControllerManager(),
		scheduler.Name:         c.forScheduler(),
	}
}

func (c credentials) forEtcd() resources {
	certs := files{}
	for _, m := range c.Masters {
		for _, use := range []string{"peer", "serving"} {
			name := "etcd-" + use + "-" + m.Name
			id := c.etcdCA.issueServer(name, m.IP)
			certs[name+".crt"], certs[name+".key"] = id.cert, id.key
		}
	}
	return resources{
		ConfigMaps: map[string]files{"etcd-all-bundles": {"server-ca-bundle.crt": c.etcdCA.cert}},
		Secrets:    map[string]files{"etcd-all-certs": certs},
	}
}

func (c credentials) forAPIServer() resources {
	hosts := []string{"localhost-recovery", "kubernetes.default.svc", "172.30.0.1", c.VIP}
	for _, m := range c.Masters {
		hosts = append(hosts, m.Name, m.IP)
	}
	local := server("https://localhost:6443", c.kubeCA)
	recovery := local
	recovery.TLSServerName = "localhost-recovery"
	return resources{
		ConfigMaps: map[string]files{
			"client-ca":              c.kubeCA.bundle(),
			"etcd-serving-ca":        c.etcdCA.bundle(),
			"sa-token-signing-certs": {"service-account-001.pub": c.tokenSigner.publicKey},
		},
		Secrets: map[string]files{
			"bound-service-account-signing-key": {"service-account.key": c.tokenSigner.key},
			"encryption-config":                 {"encryption-config": encryptionConfig()},
			"etcd-client":                       c.etcdClient.tlsSecret(),
			"kubelet-client":                    c.kubeCA.issueClient("system:kube-apiserver", "system:masters").tlsSecret(),
			"serving-certkey":                   c.kubeCA.issueServer("kube-apiserver", hosts...).tlsSecret(),
			"node-kubeconfigs": {
				"localhost.kubeconfig":          kubeconfig(local, embeddedLogin(c.admin)),
				"localhost-recovery.kubeconfig": kubeconfig(recovery, embeddedLogin(c.admin)),
				"lb-int.kubeconfig":             c.throughVIP(c.admin),
			},
		},
	}
}

func (c credentials) forControllerManager() resources {
	r := c.forController(controllerManager, "controller-manager-kubeconfig")
	r.Secrets["csr-signer"] = c.kubeCA.tlsSecret()
	r.Secrets["service-account-private-key"] = files{"service-account.key": c.tokenSigner.key}
	return r
}

func (c credentials) forScheduler() resources {
	return c.forController(scheduler, "scheduler-kubeconfig")
}

// The controllers are in system:masters, which spares the lab their roles and service accounts.
func (c credentials) forController(o operand, kubeconfigName string) resources {
	secret := o.Name + "-client-cert-key"
	dir := "/etc/kubernetes/static-pod-certs/secrets/" + secret
	return resources{
		ConfigMaps: map[string]files{
			"serviceaccount-ca": c.kubeCA.bundle(),
			kubeconfigName:      {"kubeconfig": kubeconfig(server(c.vipURL(), c.kubeCA), fileLogin(dir+"/tls.crt", dir+"/tls.key"))},
		},
		Secrets: map[string]files{
			secret:         c.kubeCA.issueClient("system:"+o.Name, "system:masters").tlsSecret(),
			"serving-cert": c.kubeCA.issueServer(o.Name).tlsSecret(),
		},
	}
}

func (c credentials) throughVIP(user identity) string {
	return kubeconfig(server(c.vipURL(), c.kubeCA), embeddedLogin(user))
}

func encryptionConfig() string {
	key := make([]byte, 32)
	rand.Read(key)
	return fmt.Sprintf(`{"apiVersion":"apiserver.config.k8s.io/v1","kind":"EncryptionConfiguration","resources":[`+
		`{"resources":["secrets"],"providers":[{"aescbc":{"keys":[{"name":"1","secret":%q}]}},{"identity":{}}]}]}`,
		base64.StdEncoding.EncodeToString(key))
}
