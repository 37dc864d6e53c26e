package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// installer stands in for library-go's installer command, whose 30 s pause cannot be turned off.
// It takes the arguments that the real installer controller gives.
type installer struct {
	installation
	namespace         string
	servers           []string
	revisioned, certs resourceNames
}

func install(ctx context.Context, args []string) error {
	i := installer{installation: installation{node: os.Getenv("NODE_NAME")}}
	flags := pflag.NewFlagSet("install", pflag.ContinueOnError)
	flags.IntP("v", "v", 0, "ignored")
	flags.StringVar(&i.revision, "revision", "", "the revision to install")
	flags.StringVar(&i.namespace, "namespace", "", "the operand's namespace")
	flags.StringVar(&i.pod, "pod", "", "the configmap that holds the pod")
	flags.StringVar(&i.resourceDir, "resource-dir", "", "the parent of the revisions' folders")
	flags.StringVar(&i.manifestDir, "pod-manifest-dir", "", "the kubelet's static pod folder")
	flags.StringVar(&i.certDir, "cert-dir", "", "the folder that all revisions share")
	flags.StringSliceVar(&i.revisioned.configMaps, "configmaps", nil, "configmaps of the revision")
	flags.StringSliceVar(&i.revisioned.secrets, "secrets", nil, "secrets of the revision")
	flags.StringSliceVar(&i.certs.configMaps, "cert-configmaps", nil, "configmaps for the shared folder")
	flags.StringSliceVar(&i.certs.secrets, "cert-secrets", nil, "secrets for the shared folder")
	flags.StringSliceVar(&i.servers, "servers", nil, "the API servers")
	if err := flags.Parse(args); err != nil {
		return err
	}
	return retry(ctx, i.attempt)
}

func (i installer) attempt(ctx context.Context) error {
	login := filepath.Join(i.resourceDir, "kube-apiserver-certs/secrets/node-kubeconfigs/localhost.kubeconfig")
	api, err := connect(ctx, login, i.servers)
	if err != nil {
		return err
	}
	core := api.kube.CoreV1()
	revisioned, err := i.fetch(ctx, core, i.revisioned, "-"+i.revision)
	if err != nil {
		return err
	}
	certs, err := i.fetch(ctx, core, i.certs, "")
	if err != nil {
		return err
	}
	if overtaken, err := i.overtaken(ctx, core); err != nil || overtaken {
		return err
	}
	return i.write(revisioned, certs)
}

func (i installer) fetch(ctx context.Context, core corev1client.CoreV1Interface, names resourceNames, suffix string) (resources, error) {
	r := resources{map[string]files{}, map[string]files{}}
	for _, name := range names.configMaps {
		configMap, err := core.ConfigMaps(i.namespace).Get(ctx, name+suffix, metav1.GetOptions{})
		if err != nil {
			return r, err
		}
		r.ConfigMaps[name] = configMap.Data
	}
	for _, name := range names.secrets {
		secret, err := core.Secrets(i.namespace).Get(ctx, name+suffix, metav1.GetOptions{})
		if err != nil {
			return r, err
		}
		r.Secrets[name] = files{}
		for key, data := range secret.Data {
			r.Secrets[name][key] = string(data)
		}
	}
	return r, nil
}

// overtaken tells whether the node has an installer for a later revision, whose work must not be undone.
func (i installer) overtaken(ctx context.Context, core corev1client.CoreV1Interface) (bool, error) {
	own, err := strconv.Atoi(i.revision)
	if err != nil {
		return false, fmt.Errorf("--revision: %w", err)
	}
	pods, err := core.Pods(i.namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=installer", FieldSelector: "spec.nodeName=" + i.node})
	if err != nil {
		return false, err
	}
	for _, pod := range pods.Items {
		number, _, _ := strings.Cut(strings.TrimPrefix(pod.Name, "installer-"), "-")
		if other, err := strconv.Atoi(number); err == nil && other > own {
			return true, nil
		}
	}
	return false, nil
}
