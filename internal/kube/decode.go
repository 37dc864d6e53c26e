// Package kube talks to one API server, and decodes objects as Kubernetes stores them.
package kube

import (
	"bytes"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Decode reads a built-in object from its value in etcd.
func Decode(value []byte, into interface{ Unmarshal([]byte) error }) error {
	if bytes.HasPrefix(value, []byte("{")) {
		return json.Unmarshal(value, into)
	}
	body, isProtobuf := bytes.CutPrefix(value, []byte("k8s\x00"))
	if !isProtobuf {
		return errors.New("the value is encrypted, or not a Kubernetes object")
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(body); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}

// NamespaceUID returns a stored namespace's UID, or "" if it cannot be read.
func NamespaceUID(value []byte) string {
	var namespace corev1.Namespace
	if Decode(value, &namespace) != nil {
		return ""
	}
	return string(namespace.UID)
}
