package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type dashboard struct {
	Panels     []struct{ Targets []struct{ Expr string } }
	Templating struct {
		List []struct{ Name, Query, AllValue string }
	}
}

func readDashboard(t *testing.T) (expressions []string, variableQuery, all string) {
	t.Helper()
	text, err := os.ReadFile("../../deploy/grafana/dashboard.json")
	check(t, err)
	var d dashboard
	check(t, json.Unmarshal(text, &d))
	for _, panel := range d.Panels {
		for _, target := range panel.Targets {
			expressions = append(expressions, target.Expr)
		}
	}
	for _, variable := range d.Templating.List {
		if variable.Name == "cluster_name" {
			return expressions, variable.Query, variable.AllValue
		}
	}
	t.Fatal("the dashboard has no variable cluster_name")
	return nil, "", ""
}

// shippedMetrics reads the source, so that a new metric needs no second list.
func shippedMetrics(t *testing.T) (names []string) {
	t.Helper()
	source, err := os.ReadFile("../../internal/metrics/metrics.go")
	check(t, err)
	for _, match := range regexp.MustCompile(`= "(etcd_restore_\w+)"`).FindAllSubmatch(source, -1) {
		names = append(names, string(match[1]))
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func TestTheDashboardHasEveryMetricAndNoOther(t *testing.T) {
	t.Parallel()
	expressions, variableQuery, _ := readDashboard(t)
	metric, shipped := regexp.MustCompile(`\betcd_\w+`), shippedMetrics(t)
	shown := metric.FindAllString(strings.Join(expressions, " "), -1)
	for _, name := range slices.Concat(shown, metric.FindAllString(variableQuery, -1)) {
		if !slices.Contains(shipped, name) {
			t.Errorf("the dashboard queries %s, which does not exist", name)
		}
	}
	for _, name := range shipped {
		if !slices.Contains(shown, name) {
			t.Errorf("no panel shows %s", name)
		}
	}
}

// Prometheus evaluates each panel on two clusters with a name and one without.
func TestEachPanelShowsTheChosenClusters(t *testing.T) {
	t.Parallel()
	const prod, staging, nameless = `{cluster_name="prod"}`, `{cluster_name="staging"}`, "{}"
	type object = map[string]any
	var series, cases []object
	for _, name := range shippedMetrics(t) {
		for _, labels := range []string{prod, staging, nameless} {
			series = append(series, object{"series": name + labels, "values": "1+0x5"})
		}
	}
	expressions, _, all := readDashboard(t)
	for choice, clusters := range map[string][]string{"prod": {prod}, "(prod|staging)": {prod, staging}, all: {prod, staging, nameless}} {
		var want []object
		for _, labels := range clusters {
			want = append(want, object{"labels": labels, "value": 1})
		}
		for _, expression := range expressions {
			query := fmt.Sprintf("count by (cluster_name) (%s)", strings.ReplaceAll(expression, "$cluster_name", choice))
			cases = append(cases, object{"expr": query, "eval_time": "5m", "exp_samples": want})
		}
	}
	text, err := json.Marshal(object{"tests": []object{{"interval": "1m", "input_series": series, "promql_expr_test": cases}}})
	check(t, err)
	run(t, "promtool", "test", "rules", writeFile(t, t.TempDir(), "test.yaml", string(text)))
}
