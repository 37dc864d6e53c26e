// Package metrics reports how backups and drills went, to a file or a Pushgateway, and serves a follower's state.
package metrics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/push"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

// The metrics' names. Alerts depend on them.
const (
	BackupAttempt   = "etcd_restore_backup_last_attempt_timestamp_seconds"
	BackupSucceeded = "etcd_restore_backup_last_attempt_succeeded"
	BackupSuspect   = "etcd_restore_backup_last_suspect"
	BackupSuccess   = "etcd_restore_backup_last_success_timestamp_seconds"
	BackupDuration  = "etcd_restore_backup_duration_seconds"
	BackupSize      = "etcd_restore_backup_size_bytes"
	BackupRevision  = "etcd_restore_backup_revision"
	BackupDrill     = "etcd_restore_backup_last_drill_timestamp_seconds"
	BackupGaps      = "etcd_restore_backup_rebuild_gaps"
	ClusterInfo     = "etcd_restore_cluster_info"
	DrillSucceeded  = "etcd_restore_drill_last_attempt_succeeded"
	DrillSuccess    = "etcd_restore_drill_last_success_timestamp_seconds"
	DrillDuration   = "etcd_restore_drill_duration_seconds"
	FollowLag       = "etcd_restore_follow_lag_seconds"
	FollowRevision  = "etcd_restore_follow_revision"
	FollowWaiting   = "etcd_restore_follow_waiting_bytes"
	FollowBreaks    = "etcd_restore_follow_breaks"
	FollowBase      = "etcd_restore_follow_base_timestamp_seconds"
	FollowSuspect   = "etcd_restore_follow_base_suspect"
)

var help = map[string]string{
	BackupAttempt:   "When the latest backup ended, whether it succeeded or failed.",
	BackupSucceeded: "1 if the latest backup exited 0.",
	BackupSuspect:   "1 if the latest stored backup is suspect.",
	BackupSuccess:   "When a backup that is not suspect last reached every store.",
	BackupDuration:  "How long the last successful backup took.",
	BackupSize:      "The stored size of the last successful backup.",
	BackupRevision:  "The etcd revision of the last successful backup.",
	BackupDrill:     "When a backup last passed its own drill, which uses no private key.",
	BackupGaps:      "How many things the latest stored backup lacks to rebuild every master on blank hosts.",
	ClusterInfo:     "Always 1. Its labels name the cluster.",
	DrillSucceeded:  "1 if the latest drill command passed.",
	DrillSuccess:    "When a drill last passed.",
	DrillDuration:   "How long the last passed drill took.",
	FollowLag:       "How long ago the store was last known to have every write.",
	FollowRevision:  "The last revision in the store.",
	FollowWaiting:   "Bytes of segments that wait in memory to be stored.",
	FollowBreaks:    "How often this process has had to start a new lineage.",
	FollowBase:      "When the lineage's newest base backup was taken, or 0.",
	FollowSuspect:   "1 if the newest base backup is suspect.",
}

// Values are what one command has learnt. A metric that is left out keeps its earlier value, so a failure never erases the last success.
type Values map[string]float64

// Bool is 1 or 0.
func Bool(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Now is the time as a metric.
func Now() float64 { return float64(time.Now().Unix()) }

// Cluster is what the values are about.
type Cluster struct {
	// GivenName is the operator's --cluster-name. It labels every series, since it is known even when a command fails at once.
	GivenName string
	// ID and Name are from a backup, and label only ClusterInfo. That is left out if ID is "".
	ID, Name string
}

const (
	nameLabel = "cluster_name"
	idLabel   = "cluster_id"
)

// Sinks are where values go. Either may be "".
type Sinks struct {
	File, Pushgateway string
	Cluster           Cluster
}

// Report also works after an interrupt, since that failure must be reported too.
func (s Sinks) Report(ctx context.Context, values Values) error {
	var errs []error
	if s.File != "" {
		if err := updateFile(s.File, values, s.Cluster); err != nil {
			errs = append(errs, fmt.Errorf("write the metrics to %s: %w", s.File, err))
		}
	}
	if s.Pushgateway != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
		defer cancel()
		if err := s.push(ctx, values); err != nil {
			errs = append(errs, fmt.Errorf("push the metrics: %w", err))
		}
	}
	return errors.Join(errs...)
}

// push makes a given name part of the group, so that two clusters do not overwrite each other. The gateway labels each series with its group.
func (s Sinks) push(ctx context.Context, values Values) error {
	pusher, err := newPusher(s.Pushgateway)
	if err != nil {
		return err
	}
	cluster := s.Cluster
	if cluster.GivenName != "" {
		pusher.Grouping(nameLabel, cluster.GivenName)
	}
	if cluster.GivenName != "" || strings.Contains(s.Pushgateway, "/"+nameLabel+"/") {
		cluster.GivenName, cluster.Name = "", ""
	}
	if strings.Contains(s.Pushgateway, "/"+idLabel+"/") {
		cluster.ID = ""
	}
	// Add replaces only the metrics that it sends, and Push all of them.
	return pusher.Gatherer(registry(values, cluster)).AddContext(ctx)
}

func registry(values Values, cluster Cluster) *prometheus.Registry {
	r := prometheus.NewRegistry()
	add := func(name string, value float64, labels prometheus.Labels) {
		maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
		r.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help[name], ConstLabels: labels}, func() float64 { return value }))
	}
	for name, value := range values {
		add(name, value, prometheus.Labels{nameLabel: cluster.GivenName})
	}
	if cluster.ID != "" {
		add(ClusterInfo, 1, prometheus.Labels{idLabel: cluster.ID, nameLabel: cmp.Or(cluster.GivenName, cluster.Name)})
	}
	return r
}

// updateFile locks the folder, since a backup and a drill may share the file.
func updateFile(path string, values Values, cluster Cluster) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX) // Some filesystems have no locks.
	merged, earlier, err := readFile(path)
	if err != nil {
		return err
	}
	if cluster.ID == "" {
		cluster.ID, cluster.Name = earlier.ID, earlier.Name
	}
	// A drill with no name of its own must not take the name off the backup's series.
	cluster.GivenName = cmp.Or(cluster.GivenName, earlier.GivenName)
	maps.Copy(merged, values)
	return prometheus.WriteToTextfile(path, registry(merged, cluster))
}

// readFile refuses a file that is someone else's, since it would be replaced.
func readFile(path string) (values Values, cluster Cluster, err error) {
	values = Values{}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return values, cluster, nil
	} else if err != nil || !info.Mode().IsRegular() {
		return nil, cluster, cmp.Or(err, errors.New("the path is not a regular file"))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, cluster, err
	}
	defer func() { _ = file.Close() }()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(file)
	for name, family := range families {
		labels := map[string]string{}
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
		}
		switch {
		case !strings.HasPrefix(name, "etcd_restore_"):
			err = errors.New(name)
		case name == ClusterInfo:
			cluster.ID, cluster.Name = labels[idLabel], labels[nameLabel]
		case len(family.GetMetric()) == 1:
			values[name], cluster.GivenName = family.GetMetric()[0].GetGauge().GetValue(), labels[nameLabel]
		}
	}
	if err != nil {
		return nil, cluster, errors.New("the file holds something other than these metrics; name a separate file for them")
	}
	return values, cluster, nil
}

// CheckPushgateway returns an error for an address that Report could not use.
func CheckPushgateway(address string) error {
	_, err := newPusher(address)
	return err
}

// newPusher takes a server's address, which may end in the gateway's own /metrics/job/NAME/LABEL/VALUE.
func newPusher(address string) (*push.Pusher, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("give the Pushgateway's address as http://HOST:PORT")
	}
	base, group, grouped := strings.Cut(strings.TrimSuffix(u.Path, "/"), "/metrics/job/")
	labels := []string{"etcd-restore"}
	if grouped {
		labels = strings.Split(group, "/")
	}
	if len(labels)%2 == 0 || strings.HasSuffix(base, "/metrics/job") {
		return nil, errors.New("after /metrics/job/NAME, labels and values come in pairs")
	}
	pusher := push.New((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimSuffix(base, "/metrics")}).String(), labels[0])
	pusher.Client(&http.Client{Transport: verbose.Transport{Kind: "pushgateway", Next: http.DefaultTransport}})
	for i := 1; i < len(labels); i += 2 {
		pusher.Grouping(labels[i], labels[i+1])
	}
	if password, ok := u.User.Password(); ok {
		pusher.BasicAuth(u.User.Username(), password)
	}
	return pusher, pusher.Error()
}
