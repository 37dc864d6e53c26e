package verbose

import "net/http"

// Transport logs each request's method, path and status. Headers, bodies and the query can hold secrets, and are left out.
type Transport struct {
	Kind string
	// Via is the master that the request goes through, or "".
	Via  string
	Next http.RoundTripper
}

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	text := r.Method + " " + r.URL.Path
	if r.URL.Query().Has("dryRun") {
		text += " (dry run)"
	}
	request := StartVia(r.Context(), t.Kind, t.Via, r.URL.Host, text)
	response, err := t.Next.RoundTrip(r)
	if err != nil {
		request.End(err)
		return nil, err
	}
	request.Log(response.Status)
	return response, nil
}
