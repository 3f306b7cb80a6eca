package history

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// ErrNotFound is the error for a name that fits no run, or several.
var ErrNotFound = errors.New("no such run")

type notFoundError string

func (e notFoundError) Error() string      { return string(e) }
func (notFoundError) Is(target error) bool { return target == ErrNotFound }

func notFound(format string, args ...any) error { return notFoundError(fmt.Sprintf(format, args...)) }

func find(runs []*pb.RunEntry, ref string) (*pb.RunEntry, error) {
	if len(runs) == 0 {
		return nil, notFound("no run is stored yet")
	}
	name, steps, hasSteps := strings.Cut(strings.ToLower(ref), "~")
	back, err := strconv.ParseUint(steps, 10, 32)
	switch {
	case name == "" || hasSteps && (name != "latest" || err != nil):
		return nil, notFound("%q names no run; want an ID or the start of one, latest, or latest~N", ref)
	case name != "latest":
		return findByID(runs, name)
	case back >= uint64(len(runs)):
		return nil, notFound("there is no %s, since the history holds only %s", ref, words.Count(len(runs), "run"))
	default:
		return runs[len(runs)-1-int(back)], nil
	}
}

func findByID(runs []*pb.RunEntry, start string) (*pb.RunEntry, error) {
	matches := each.Where(runs, func(run *pb.RunEntry) bool { return strings.HasPrefix(run.GetId(), start) })
	switch ids := each.Distinct(matches, (*pb.RunEntry).GetId); len(ids) {
	case 0:
		return nil, notFound("no stored run has an ID that starts with %q", start)
	case 1:
		return matches[len(matches)-1], nil
	default:
		return nil, notFound("%q is the start of several IDs (%s); give more of it", start, words.List(ids))
	}
}
