package main

import "testing"

func TestTheHintForAnOlderBackupReportsNoMetrics(t *testing.T) {
	isolate(t)
	in := mustParse(t, "drill store --pushgateway http://user:password@127.0.0.1:9091 --metrics-file drill.prom --store-timeout 1h")
	if got, want := in.commandFor("store", "store/older"), "etcd-restore drill store/older --store-timeout 1h"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}
