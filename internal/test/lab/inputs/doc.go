// Package inputs measures what it costs probemeshctl to read large specs and inventories, and to refuse
// those that are past a limit. It runs only `plan`, which sends nothing.
package inputs
