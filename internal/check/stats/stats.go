// Package stats tells a fault from chance.
package stats

import "math"

const (
	// Significance is the chance, at most, that a network within a limit is said to exceed it.
	Significance = 0.01
	// Conviction is the chance, at most, that one part is blamed for bad luck.
	Conviction = 1e-4
	// FewestLosses is how many it takes to mean anything.
	FewestLosses = 3
)

// Rate is how many of some trials had an outcome.
type Rate struct{ Hits, Trials int }

// Of counts the items that hit accepts.
func Of[T any](items []T, hit func(T) bool) Rate {
	r := Rate{Trials: len(items)}
	for _, item := range items {
		if hit(item) {
			r.Hits++
		}
	}
	return r
}

// Share returns the part of the trials that hit.
func (r Rate) Share() float64 { return float64(r.Hits) / float64(max(r.Trials, 1)) }

// Misses returns how many trials did not.
func (r Rate) Misses() int { return r.Trials - r.Hits }

// All reports whether there were trials, and each hit.
func (r Rate) All() bool { return r.Trials > 0 && r.Hits == r.Trials }

// Exceeds reports whether the rate is surely above a limit.
func (r Rate) Exceeds(limit float64) bool {
	return r.Hits >= FewestLosses && r.Share() > limit && ChanceOfAtLeast(r, limit) < Significance
}

// ChanceOfExcess is Fisher's exact test, one-sided: the probability that a would have so many of
// the hits if a and b were alike.
func ChanceOfExcess(a, b Rate) float64 {
	hits, trials := a.Hits+b.Hits, a.Trials+b.Trials
	chance := 0.0
	for k := a.Hits; k <= min(hits, a.Trials); k++ {
		chance += math.Exp(logChoose(a.Trials, k) + logChoose(b.Trials, hits-k) - logChoose(trials, hits))
	}
	return chance
}

// ChanceOfAtLeast is the probability of r's hits or more if each trial hit with probability p.
func ChanceOfAtLeast(r Rate, p float64) float64 {
	chance := 0.0
	for k := r.Hits; k <= r.Trials; k++ {
		chance += math.Exp(logChoose(r.Trials, k) + float64(k)*math.Log(p) + float64(r.Trials-k)*math.Log1p(-p))
	}
	return chance
}

// LogLikelihood says how well one steady rate accounts for r. Zero is a perfect account.
func (r Rate) LogLikelihood() float64 {
	term := func(n int) float64 {
		if n == 0 {
			return 0
		}
		return float64(n) * math.Log(float64(n)/float64(r.Trials))
	}
	return term(r.Hits) + term(r.Misses())
}

func logChoose(n, k int) float64 {
	logFactorial := func(n int) float64 {
		value, _ := math.Lgamma(float64(n + 1))
		return value
	}
	return logFactorial(n) - logFactorial(k) - logFactorial(n-k)
}
