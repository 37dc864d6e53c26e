package objects

import "strings"

// Hidden stands in for a secret value. It is not base64, so a Secret that holds it cannot be applied by mistake.
const Hidden = "(hidden)"

// secretFields are the paths to secret values, by type. Such an object's annotations count too, since
// kubectl apply and other tools keep a copy of the whole object there.
var secretFields = map[string][]string{
	"secrets":           {"data", "stringData"},
	"oauthclients":      {"secret", "additionalSecrets"},
	"oauthaccesstokens": {"authorizeToken", "refreshToken"},
	"routes":            {"spec.tls.key"},

	"routes.route.openshift.io": {"spec.tls.key"},
}

// hideSecrets replaces secret values, and keeps their names. It reports whether there were any.
func (o *Object) hideSecrets() (hid bool) {
	for _, field := range secretFields[o.ID.Type] {
		path := strings.Split(field, ".")
		parent, name := Map(o.Object, path[:len(path)-1]...), path[len(path)-1]
		if parent[name] != nil {
			parent[name], hid = hidden(parent[name]), true
		}
	}
	if metadata := Map(o.Object, "metadata"); (hid || o.ID.Type == "secrets") && metadata["annotations"] != nil {
		metadata["annotations"], hid = hidden(metadata["annotations"]), true
	}
	return hid
}

func hidden(value any) any {
	fields, isMap := value.(map[string]any)
	if !isMap {
		return Hidden
	}
	masked := map[string]any{}
	for name := range fields {
		masked[name] = Hidden
	}
	return masked
}

// isSecret reports whether hideSecrets would change anything at or under a path, as a Field writes it.
func isSecret(typeName, path string) bool {
	if len(secretFields[typeName]) == 0 {
		return false
	}
	for _, secret := range append([]string{"metadata.annotations"}, secretFields[typeName]...) {
		if path == "" || strings.HasPrefix(path, secret) || strings.HasPrefix(secret, path+".") {
			return true
		}
	}
	return false
}
