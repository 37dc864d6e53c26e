package objects

import (
	"strings"
	"testing"
)

func TestPlaceOf(t *testing.T) {
	for key, want := range map[string]Place{
		"/registry/secrets/shop/a":             {"secrets", "shop", "/registry/secrets/shop/", "/registry/secrets/"},
		"/registry/minions/worker":             {"nodes", "", "/registry/minions/", "/registry/minions/"},
		"/kubernetes.io/example.com/dbs/ns/db": {"dbs.example.com", "ns", "/kubernetes.io/example.com/dbs/ns/", "/kubernetes.io/example.com/dbs/"},
		"/service/batman/members/one":          {Prefix: "/service/batman/", TypePrefix: "/service/batman/"},
		"session:42":                           {Prefix: "session:", TypePrefix: "session:"},
		"/churn":                               {},
		"":                                     {},
	} {
		space := Keyspace{Prefix: "/registry"}
		if strings.HasPrefix(key, "/kubernetes.io") {
			space.Prefix = "/kubernetes.io"
		}
		if got := space.PlaceOf(key); got != want {
			t.Errorf("%q: got %+v, want %+v", key, got, want)
		}
	}
}
