// Package verdicts builds the broken networks that are easiest to take for sound ones, each beside
// the sound network that looks most like it. The first must not pass, and the second must, with no warning.
package verdicts
