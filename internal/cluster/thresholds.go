package cluster

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"
)

// Thresholds are amounts of free disk space, each a percentage or a quantity, as a kubelet's configuration has them.
type Thresholds []string

func (c *kubeletConfig) thresholds() Thresholds {
	if c.EvictionHard == nil {
		c.EvictionHard = map[string]string{"imagefs.available": "15%", "nodefs.available": "10%"}
	}
	thresholds := Thresholds{fmt.Sprint(100-cmp.Or(c.ImageGCHighThresholdPercent, 85), "%")}
	for _, signal := range []string{"imagefs.available", "nodefs.available"} {
		thresholds = append(thresholds, c.EvictionHard[signal], c.EvictionSoft[signal])
	}
	return thresholds
}

// Highest returns the highest of the thresholds in bytes, on a filesystem of the given size.
func (t Thresholds) Highest(size int64) (highest int64) {
	for _, text := range t {
		if number, isPercent := strings.CutSuffix(text, "%"); isPercent {
			// To the kubelet, 100% turns a threshold off.
			if percent, err := strconv.ParseFloat(number, 64); err == nil && percent < 100 {
				highest = max(highest, int64(float64(size)*percent/100))
			}
		} else if quantity, err := resource.ParseQuantity(text); err == nil {
			highest = max(highest, quantity.Value())
		}
	}
	return highest
}

// heedsPins reports whether a version of containerd tells the kubelet of an image that was pinned by its label.
func heedsPins(text string) bool {
	v, err := version.ParseGeneric(text)
	if err != nil {
		return false
	}
	return v.AtLeast(version.MustParseGeneric("1.7.10")) || v.Minor() == 6 && v.AtLeast(version.MustParseGeneric("1.6.26"))
}
