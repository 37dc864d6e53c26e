package main

import (
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
)

func kubeconfig(cluster clientapi.Cluster, user clientapi.AuthInfo) string {
	return string(must(clientcmd.Write(clientapi.Config{
		Clusters:       map[string]*clientapi.Cluster{"lab": &cluster},
		AuthInfos:      map[string]*clientapi.AuthInfo{"user": &user},
		Contexts:       map[string]*clientapi.Context{"lab": {Cluster: "lab", AuthInfo: "user"}},
		CurrentContext: "lab",
	})))
}

func server(url string, ca identity) clientapi.Cluster {
	return clientapi.Cluster{Server: url, CertificateAuthorityData: []byte(ca.cert)}
}

func embeddedLogin(user identity) clientapi.AuthInfo {
	return clientapi.AuthInfo{ClientCertificateData: []byte(user.cert), ClientKeyData: []byte(user.key)}
}

func fileLogin(cert, key string) clientapi.AuthInfo {
	return clientapi.AuthInfo{ClientCertificate: cert, ClientKey: key}
}
