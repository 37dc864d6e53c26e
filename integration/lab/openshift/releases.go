package main

import (
	"context"
	"crypto/sha256"
	"fmt"
)

const (
	firstRelease   = "4.17.8"
	installerImage = "lab.invalid/pause:3.10" // Every image has the same layer.
)

var releases = []string{firstRelease, "4.17.9"}

// image is named by a digest, as on OpenShift, so that its name tells no version.
func image(o operand, release string) string {
	return fmt.Sprintf("lab.invalid/openshift@sha256:%x", sha256.Sum256([]byte(o.Name+" "+release)))
}

func printImages(context.Context, []string) error {
	for _, release := range releases {
		for _, o := range operands {
			fmt.Println(image(o, release))
		}
	}
	return nil
}
