// Package links tests the real programs on slow links and wrong cables. It has only tests.
package links
