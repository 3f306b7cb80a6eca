// Package watch tests the real server as it keeps watch: the schedule, reloads, metrics, health,
// and the alert rules that are shipped for it.
package watch
