// Package deploy tests the chart and the dashboard with their stock tools, and no cluster.
package deploy
