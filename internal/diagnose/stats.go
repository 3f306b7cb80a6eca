package diagnose

import "math"

// rate is how many of some trials had an outcome.
type rate struct{ hits, trials int }

func rateOf[T any](items []T, hit func(T) bool) rate {
	r := rate{trials: len(items)}
	for _, item := range items {
		if hit(item) {
			r.hits++
		}
	}
	return r
}

func (r rate) share() float64 { return float64(r.hits) / float64(max(r.trials, 1)) }
func (r rate) misses() int    { return r.trials - r.hits }
func (r rate) all() bool      { return r.trials > 0 && r.hits == r.trials }

// chanceOfExcess is Fisher's exact test, one-sided: the probability that a would have so many of
// the hits if a and b were alike.
func chanceOfExcess(a, b rate) float64 {
	hits, trials := a.hits+b.hits, a.trials+b.trials
	chance := 0.0
	for k := a.hits; k <= min(hits, a.trials); k++ {
		chance += math.Exp(logChoose(a.trials, k) + logChoose(b.trials, hits-k) - logChoose(trials, hits))
	}
	return chance
}

// chanceOfAtLeast is the probability of r's hits or more if each trial hit with probability p.
func chanceOfAtLeast(r rate, p float64) float64 {
	chance := 0.0
	for k := r.hits; k <= r.trials; k++ {
		chance += math.Exp(logChoose(r.trials, k) + float64(k)*math.Log(p) + float64(r.trials-k)*math.Log1p(-p))
	}
	return chance
}

// logLikelihood says how well one steady rate accounts for r. Zero is a perfect account.
func (r rate) logLikelihood() float64 {
	term := func(n int) float64 {
		if n == 0 {
			return 0
		}
		return float64(n) * math.Log(float64(n)/float64(r.trials))
	}
	return term(r.hits) + term(r.misses())
}

func logChoose(n, k int) float64 {
	logFactorial := func(n int) float64 {
		value, _ := math.Lgamma(float64(n + 1))
		return value
	}
	return logFactorial(n) - logFactorial(k) - logFactorial(n-k)
}
