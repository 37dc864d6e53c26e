package cluster

import "testing"

func TestThresholds(t *testing.T) {
	for config, want := range map[string]int64{
		"":                                15_000,
		"not: [yaml":                      15_000,
		"imageGCHighThresholdPercent: 70": 30_000,
		"imageGCHighThresholdPercent: 95": 15_000,
		"{imageGCHighThresholdPercent: 95, evictionHard: {memory.available: 1Gi}}":        5_000,
		"{imageGCHighThresholdPercent: 100, evictionHard: {nodefs.available: 100%}}":      0,
		"{evictionHard: {nodefs.available: 5%}, evictionSoft: {imagefs.available: 20Ki}}": 20 << 10,
	} {
		if got := kubeletOf(t, map[string]string{KubeletConfig: config}).Thresholds.Highest(100_000); got != want {
			t.Errorf("%q: got %d, want %d", config, got, want)
		}
	}
}

func TestHeedsPins(t *testing.T) {
	for text, want := range map[string]bool{"": false, "1.6.20~ds1": false, "1.6.33": true, "v1.7.2": false, "1.7.28+unknown": true, "v2.1.4": true} {
		if heedsPins(text) != want {
			t.Errorf("%q: want %t", text, want)
		}
	}
}
