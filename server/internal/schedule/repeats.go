package schedule

import (
	"log/slog"
	"time"
)

// reminder is how often a state that lasts is told again.
const reminder = time.Hour

// repeats tells news from more of the same.
type repeats struct {
	what string
	told time.Time
}

func (r *repeats) isNews(what string) bool {
	if what == r.what && time.Since(r.told) < reminder {
		return false
	}
	*r = repeats{what, time.Now()}
	return true
}

func levelOf(news bool, level slog.Level) slog.Level {
	if news {
		return level
	}
	return slog.LevelDebug
}
