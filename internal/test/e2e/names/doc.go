// Package names tests name resolution and endpoints, with the real programs in the lab.
package names
