package main

import (
	"encoding/json"
	"net/http"
	"path/filepath"
)

func serveWebhook(dir string) error {
	server := http.Server{Addr: ":8443", Handler: http.HandlerFunc(review), ReadHeaderTimeout: requestTimeout}
	return server.ListenAndServeTLS(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
}

// review rejects only an object named "forbidden", which lets a test see that the webhook is asked.
func review(w http.ResponseWriter, r *http.Request) {
	var review struct{ Request struct{ UID, Name string } }
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{
		"apiVersion": "admission.k8s.io/v1",
		"kind":       "AdmissionReview",
		"response":   map[string]any{"uid": review.Request.UID, "allowed": review.Request.Name != "forbidden"},
	})
}
