package trust

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/probemesh/probemesh/internal/base/each"
)

// Step is a step of a rotation. Programs that are at most one step apart accept each other.
type Step string

// The steps, in order.
const (
	Add  Step = "add"  // accept a new token
	Use  Step = "use"  // use it, and still accept the old one
	Drop Step = "drop" // refuse the old one
)

// Rotation is the state of a folder after a step.
type Rotation struct {
	// Fingerprints names the token in use, then the spare.
	Fingerprints []string
	// Retired is the file that keeps the operator token which this step dropped, if it dropped one.
	Retired string
}

// Rotate takes a step in the folder that Init wrote. Each file is replaced whole, and in an order
// that loses no token: after a failure at any point, the same step can be taken again.
func Rotate(dir string, step Step) (Rotation, error) {
	operatorPath, agentPath := filepath.Join(dir, OperatorFile), filepath.Join(dir, AgentFile)
	if _, err := os.Stat(operatorPath); err != nil {
		return Rotation{}, fmt.Errorf("%w; name the folder that `probemeshctl init` wrote", err)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return Rotation{}, err
	}
	defer folder.Close()
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) // Some network file systems have no locks.

	before, err := load(operatorPath, OperatorFile, ParseOperator)
	if err != nil {
		return Rotation{}, err
	}
	if err := checkDerived(agentPath, operatorOf(before).Agent()); err != nil {
		return Rotation{}, err
	}
	after, err := step.from(before)
	if err != nil {
		return Rotation{}, fmt.Errorf("%s: %w", operatorPath, err)
	}

	operator, agent := operatorOf(after), operatorOf(after).Agent()
	rotation := Rotation{Fingerprints: each.Map(agent.all(), Agent.Fingerprint)}
	operatorText, agentText := operator.Token()+"\n", agent.Token()+"\n"
	if after.spare != nil {
		operatorText += fmt.Sprintln(operator.spare.Token(), after.label)
		agentText += fmt.Sprintln(agent.spare.Token(), after.label)
	}
	// operator.token is the first to get a token and the last to lose one, since the other comes of it.
	files := []file{{operatorPath, operatorText}, {agentPath, agentText}}
	if step == Drop && before.spare != nil {
		rotation.Retired = filepath.Join(dir, "retired-"+before.spare.Agent().Fingerprint()+".token")
		files = []file{{rotation.Retired, before.spare.Token() + "\n"}, files[1], files[0]}
	}
	for _, f := range files {
		if err := f.replace(); err != nil {
			return Rotation{}, fmt.Errorf("writing %s: %w; no token is lost, so mend that and take the step again", f.path, err)
		}
	}
	return rotation, nil
}

func operatorOf(c contents[Operator]) Operator { return Operator{c.used.seed, c.spare} }

func (s Step) from(now contents[Operator]) (contents[Operator], error) {
	alone := now.spare == nil
	switch {
	case !alone && now.label == unlabelled:
		return now, fmt.Errorf("nothing tells which of its two tokens is the newer; write %q or %q after the second", next, previous)
	case s == Add && alone:
		return contents[Operator]{now.used, new(NewOperator()), next}, nil
	case s == Use && now.label == next:
		return contents[Operator]{*now.spare, &now.used, previous}, nil
	case s == Drop && now.label == previous:
		return contents[Operator]{used: now.used}, nil
	case s == Add && now.label == next, s == Use && now.label == previous:
		return now, nil
	default:
		due := map[label]Step{unlabelled: Add, next: Use, previous: Drop}[now.label]
		return now, fmt.Errorf("the step that is due is `probemeshctl rotate %s`", due)
	}
}

// checkDerived refuses an agent.token that could not be written again from operator.token.
func checkDerived(path string, derived Agent) error {
	found, err := LoadAgent(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w; or move it away, and it is written again", err)
	}
	for _, agent := range found.all() {
		if !slices.Contains(each.Map(derived.all(), Agent.Token), agent.Token()) {
			return fmt.Errorf("%s holds a token that does not come of the %s beside it; move it away, and it is written again", path, OperatorFile)
		}
	}
	return nil
}

type file struct{ path, text string }

// replace writes a file with mode 0600 that a reader sees whole or not at all, even after a power cut.
func (f file) replace() error {
	target, _ := filepath.EvalSymlinks(f.path) // It need not exist.
	target = cmp.Or(target, f.path)
	draft, err := os.CreateTemp(filepath.Dir(target), ".draft-*.token")
	if err != nil {
		return err
	}
	_, err = draft.WriteString(f.text)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), target)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if folder, err := os.Open(filepath.Dir(target)); err == nil {
		_ = folder.Sync() // Not every file system can.
		folder.Close()
	}
	return nil
}
