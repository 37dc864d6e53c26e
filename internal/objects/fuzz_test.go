package objects

import (
	"testing"
)

func FuzzResolveTypes(f *testing.F) {
	for _, seed := range []string{"po,pods,all", "Deployment.v1.apps", "crd", "ing.networking", ","} {
		f.Add(seed)
	}
	types := builtInTypes()
	f.Fuzz(func(t *testing.T, words string) {
		chosen, err := types.Resolve(words)
		if err == nil && len(chosen) == 0 {
			t.Errorf("%q is accepted, and names nothing", words)
		}
		seen := map[string]bool{}
		for _, one := range chosen {
			if _, known := types[one.Name]; !known || seen[one.Name] {
				t.Errorf("%q gives %s, which is unknown or comes twice", words, one.Name)
			}
			seen[one.Name] = true
		}
	})
}
