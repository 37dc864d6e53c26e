package objects

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// Type is a kind of object, with the names that kubectl knows it by.
type Type struct {
	// Name is the one in ID.Type.
	Name    string
	Kind    string
	Columns []Column

	plural, singular, version string
	// groups has more than one if the type has moved. The present one is first.
	groups            []string
	short, categories []string
	custom, stored    bool
}

func newType(name string) Type {
	plural, group, _ := strings.Cut(name, ".")
	return Type{Name: name, plural: plural, groups: []string{group}}
}

var shortNames = map[string]string{
	"certificatesigningrequests": "csr", "configmaps": "cm", "cronjobs": "cj", "daemonsets": "ds", "deployments": "deploy",
	"endpoints": "ep", "events": "ev", "horizontalpodautoscalers": "hpa", "ingresses": "ing", "ipaddresses": "ip",
	"limitranges": "limits", Namespaces: "ns", "networkpolicies": "netpol", Nodes: "no", Claims: "pvc", Volumes: "pv",
	"poddisruptionbudgets": "pdb", "pods": "po", "priorityclasses": "pc", "replicasets": "rs", "replicationcontrollers": "rc",
	"resourcequotas": "quota", "serviceaccounts": "sa", "services": "svc", "statefulsets": "sts", "storageclasses": "sc",
	"volumeattributesclasses": "vac", Definitions: "crd crds",
	"buildconfigs": "bc", "deploymentconfigs": "dc", "imagestreams": "is",
}

// inAll are the built-in types that "kubectl get all" shows.
var inAll = strings.Fields(`pods replicationcontrollers services daemonsets deployments replicasets statefulsets
	horizontalpodautoscalers cronjobs jobs deploymentconfigs buildconfigs builds imagestreams routes`)

// Types is a catalogue, by name.
type Types map[string]Type

func builtInTypes() Types {
	types := Types{}
	add := func(name string, kind schema.GroupVersionKind) {
		t, known := types[name]
		if !known {
			t = newType(name)
			t.Kind, t.version, t.groups, t.Columns, t.short = kind.Kind, kind.Version, nil, builtInColumns[name], strings.Fields(shortNames[name])
			if slices.Contains(inAll, name) {
				t.categories = []string{"all"}
			}
		}
		t.groups = append(t.groups, kind.Group)
		types[name] = t
	}
	kinds := slices.SortedFunc(maps.Keys(scheme().AllKnownTypes()), func(a, b schema.GroupVersionKind) int {
		return cmp.Or(version.CompareKubeAwareVersionStrings(b.Version, a.Version), strings.Compare(a.Group, b.Group))
	})
	for _, kind := range kinds {
		empty, _ := scheme().New(kind)
		if _, isObject := empty.(metav1.Object); isObject && scheme().Recognizes(kind.GroupVersion().WithKind(kind.Kind+"List")) {
			plural, _ := meta.UnsafeGuessKindToResource(kind)
			add(plural.Resource, kind)
		}
	}
	add(Definitions, schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"})
	add("apiservices.apiregistration.k8s.io", schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"})
	return types
}

// Meet adds a type that is known only by its name.
func (types Types) Meet(name string) {
	if _, known := types[name]; !known {
		types[name] = newType(name)
	}
}

var versionPrefix = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?(\.|$)`)

// answersTo matches NAME, NAME.GROUP or NAME.VERSION.GROUP. The group may be shortened at a dot.
func (t Type) answersTo(word string) bool {
	name, group, qualified := strings.Cut(word, ".")
	group = versionPrefix.ReplaceAllString(group, "")
	return name != "" && (name == t.plural || name == t.singular || strings.EqualFold(name, t.Kind) || slices.Contains(t.short, name)) &&
		(!qualified || slices.ContainsFunc(t.groups, func(own string) bool { return strings.HasPrefix(own+".", group+".") }))
}

// precedence is lowest for the type that kubectl would pick. OpenShift's types mean nothing on other clusters.
func (t Type) precedence() int {
	switch {
	case t.custom:
		return 1
	case !t.stored && strings.HasSuffix(t.groups[0], ".openshift.io"):
		return 2
	}
	return 0
}

// Resolve reads a comma list of types and categories, as kubectl does.
func (types Types) Resolve(words string) ([]Type, error) {
	var chosen []Type
	for word := range strings.SplitSeq(strings.ToLower(words), ",") {
		found, err := types.resolveOne(word)
		if err != nil {
			return nil, err
		}
		for _, t := range found {
			if !slices.ContainsFunc(chosen, func(earlier Type) bool { return earlier.Name == t.Name }) {
				chosen = append(chosen, t)
			}
		}
	}
	return chosen, nil
}

func (types Types) resolveOne(word string) ([]Type, error) {
	if t, exact := types[word]; exact && strings.Contains(word, ".") {
		return []Type{t}, nil
	}
	var named, inCategory []Type
	for _, name := range slices.Sorted(maps.Keys(types)) {
		switch t := types[name]; {
		case !t.answersTo(word):
			if slices.Contains(t.categories, word) {
				inCategory = append(inCategory, t)
			}
		case len(named) == 0 || t.precedence() < named[0].precedence():
			named = []Type{t}
		case t.precedence() == named[0].precedence():
			named = append(named, t)
		}
	}
	switch {
	case len(named) > 1:
		return nil, outcome.New(outcome.Usage, "%q matches more than one type", word).Hint("name one of: %s", strings.Join(Names(named), ", "))
	case len(named) == 1:
		return named, nil
	case len(inCategory) == 0:
		return nil, outcome.New(outcome.Usage, "the backup knows no type %q", word).Hint("etcd-restore inspect lists the types that the backup holds; a namespace goes after -n")
	}
	return inCategory, nil
}

// Names returns each type's Name.
func Names(types []Type) (names []string) {
	for _, t := range types {
		names = append(names, t.Name)
	}
	return names
}

// Plural is the type's part of an API path.
func Plural(typeName string) string { return newType(typeName).plural }

// Label is how "kubectl get -o name" writes an object of the type.
func (t Type) Label(name string) string {
	return strings.TrimSuffix(cmp.Or(strings.ToLower(t.Kind), t.plural)+"."+t.groups[0], ".") + "/" + name
}
