package metrics

import (
	"net/http"
	"net/url"
	"testing"
)

// recorder stands in for the network.
type recorder struct{ request *http.Request }

func (r *recorder) Do(request *http.Request) (*http.Response, error) {
	r.request = request
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func FuzzPushgatewayAddress(f *testing.F) {
	for _, seed := range []string{"http://gateway.test:9091", "https://me:word@gateway.test/under/metrics/job/a/site/b/", "http://gateway.test/metrics/job", "gateway.test"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		var sent recorder
		pusher, err := newPusher(address)
		if err != nil || pusher.Client(&sent).Add() != nil {
			return
		}
		given, _ := url.Parse(address)
		// The URL is quoted in errors, so it must not hold the password.
		if got := sent.request.URL; got.Scheme != given.Scheme || got.Hostname() != given.Hostname() || got.Port() != given.Port() || got.User != nil {
			t.Errorf("%q sends to %s", address, got)
		}
	})
}
