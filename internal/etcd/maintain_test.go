package etcd

import (
	"strconv"
	"strings"
	"testing"
)

func FuzzParseQuota(f *testing.F) {
	const name = "etcd_server_quota_backend_bytes "
	for value, want := range map[string]int64{"2.147483648e+09": 2 << 30, "-1": -1, "NaN": 0, "+Inf": 0, "": 0} {
		text := "# TYPE " + name + "gauge\n" + name + value + "\n"
		if got := parseQuota(strings.NewReader(text)); got != want {
			f.Errorf("%q: got %d", value, got)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		quota := parseQuota(strings.NewReader(text))
		if again := parseQuota(strings.NewReader(name + strconv.FormatInt(quota, 10))); again != quota {
			t.Errorf("%d is read back as %d", quota, again)
		}
	})
}
