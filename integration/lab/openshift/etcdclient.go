package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

// etcdClient uses etcd's JSON gateway, which keeps gRPC out of the build.
type etcdClient struct {
	http      *http.Client
	endpoints []string
}

type member struct {
	ID         uint64   `json:"ID,string"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	IsLearner  bool     `json:"isLearner"`
}

type header struct {
	ClusterID uint64 `json:"cluster_id,string"`
}

type memberList struct {
	Header   header   `json:"header"`
	Members  []member `json:"members"`
	endpoint string   // the one that answered
}

func (l memberList) find(peerURL string) (member, bool) {
	for _, m := range l.Members {
		if slices.Contains(m.PeerURLs, peerURL) {
			return m, true
		}
	}
	return member{}, false
}

func newEtcdClient(caFile, certFile, keyFile string, endpoints []string) (etcdClient, error) {
	cert, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return etcdClient{}, err
	}
	ca, err := os.ReadFile(caFile)
	if err != nil {
		return etcdClient{}, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{cert}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(ca)
	transport := &http.Transport{TLSClientConfig: config, TLSHandshakeTimeout: 2 * time.Second}
	return etcdClient{&http.Client{Transport: transport, Timeout: 2 * time.Second}, endpoints}, nil
}

// etcdClientInPod reads the variables that etcd.env lists.
func etcdClientInPod() (etcdClient, error) {
	return newEtcdClient(os.Getenv("ETCDCTL_CACERT"), os.Getenv("ETCDCTL_CERT"), os.Getenv("ETCDCTL_KEY"),
		strings.Split(os.Getenv("ALL_ETCD_ENDPOINTS"), ","))
}

// members asks all endpoints at once and returns the first answer.
func (c etcdClient) members(ctx context.Context, linearizable bool) (memberList, error) {
	answers, failures := make(chan memberList, len(c.endpoints)), make(chan error, len(c.endpoints))
	for _, endpoint := range c.endpoints {
		go func() {
			list := memberList{endpoint: endpoint}
			if err := c.post(ctx, endpoint+"/v3/cluster/member/list", map[string]any{"linearizable": linearizable}, &list); err != nil {
				failures <- err
				return
			}
			answers <- list
		}()
	}
	var all error
	for range c.endpoints {
		select {
		case list := <-answers:
			return list, nil
		case err := <-failures:
			all = errors.Join(all, err)
		}
	}
	return memberList{}, all
}

func (c etcdClient) healthy(ctx context.Context, m member) bool {
	return len(m.ClientURLs) > 0 && c.call(ctx, http.MethodGet, m.ClientURLs[0]+"/health", nil, &struct{}{}) == nil
}

func (c etcdClient) addLearner(ctx context.Context, endpoint, peerURL string) error {
	return c.post(ctx, endpoint+"/v3/cluster/member/add", map[string]any{"peerURLs": []string{peerURL}, "isLearner": true}, &struct{}{})
}

func (c etcdClient) promote(ctx context.Context, endpoint string, learner member) error {
	return c.post(ctx, endpoint+"/v3/cluster/member/promote", map[string]any{"ID": fmt.Sprint(learner.ID)}, &struct{}{})
}

func (c etcdClient) post(ctx context.Context, url string, arguments map[string]any, answer any) error {
	return c.call(ctx, http.MethodPost, url, must(json.Marshal(arguments)), answer)
}

func (c etcdClient) call(ctx context.Context, method, url string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, bytes.TrimSpace(text))
	}
	return json.Unmarshal(text, answer)
}
