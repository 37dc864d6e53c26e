package objects

import "strings"

// Place is where a key lies: among one type's objects in one namespace, or else under a plain prefix.
type Place struct {
	// Type is "" for a key that holds no Kubernetes object.
	Type, Namespace string
	// Prefix is what the keys in this place start with, and TypePrefix those of the type in all namespaces.
	// For a plain key they are the same, and are "" if it is in no folder.
	Prefix, TypePrefix string
}

// PlaceOf puts a plain key in its first two folders, which end with a slash or a colon.
func (k Keyspace) PlaceOf(key string) Place {
	if id := k.idOf(key); id.Type != "" {
		return Place{id.Type, id.Namespace, strings.TrimSuffix(key, id.Name), strings.TrimSuffix(key, id.Path())}
	}
	end, folders := 0, 0
	for i := 1; i < len(key) && folders < 2; i++ {
		if key[i] == '/' || key[i] == ':' {
			end = i + 1
			folders++
		}
	}
	return Place{Prefix: key[:end], TypePrefix: key[:end]}
}
