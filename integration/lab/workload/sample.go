package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const requestTimeout = 2 * time.Second

// serveWord lets a client tell whether the pod still has the volume that it had before.
func serveWord(dir string) error {
	path := filepath.Join(dir, "word")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := os.WriteFile(path, []byte(rand.Text()), 0o600); err != nil {
			return err
		}
	}
	answer := func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) }
	server := http.Server{Addr: ":8080", Handler: http.HandlerFunc(answer), ReadHeaderTimeout: requestTimeout}
	return server.ListenAndServe()
}

// get makes a new connection each time, so that every answer needs DNS and the Service's rules.
func get(url string) (string, error) {
	client := http.Client{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// poll prints lines of the form "TIME ok|failed URL ANSWER".
func poll(urls []string) {
	for range time.Tick(500 * time.Millisecond) {
		for _, url := range urls {
			result := "ok"
			answer, err := get(url)
			if err != nil {
				result, answer = "failed", err.Error()
			}
			fmt.Println(time.Now().Format(time.RFC3339Nano), result, url, answer)
		}
	}
}
