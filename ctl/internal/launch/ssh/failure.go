package ssh

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/base/words"
)

// failure is why no guest runs on a host.
type failure struct {
	kind    pb.LoginFailure
	reasons []string
}

func (f failure) Error() string { return strings.Join(f.reasons, "; ") }

func explain(login *pb.Login, err error) {
	f, known := errors.AsType[failure](err)
	if !known {
		f = failure{pb.LoginFailure_LOGIN_FAILURE_OTHER, []string{err.Error()}}
	}
	login.Failure, login.Reasons = f.kind, each.Map(f.reasons, printable)
}

// printable is for what ssh said, which includes its ProxyCommand's complaints.
func printable(text string) string {
	return words.Clean(secret.HideInText(strings.ToValidUTF8(text, "?")))
}

// sshFailed is the status of an ssh that failed itself.
const sshFailed = 255

// symptoms is what OpenSSH says, in lower case.
var symptoms = []struct {
	text string
	kind pb.LoginFailure
}{
	{"host key verification failed", pb.LoginFailure_LOGIN_FAILURE_HOST_KEY},
	{"permission denied (", pb.LoginFailure_LOGIN_FAILURE_AUTHENTICATION},
	{"too many authentication failures", pb.LoginFailure_LOGIN_FAILURE_AUTHENTICATION},
	{"could not resolve hostname", pb.LoginFailure_LOGIN_FAILURE_NAME},
	{"connection refused", pb.LoginFailure_LOGIN_FAILURE_REFUSED},
	{"timed out", pb.LoginFailure_LOGIN_FAILURE_NO_ANSWER},
	{"no route to host", pb.LoginFailure_LOGIN_FAILURE_NO_ANSWER},
	{"network is unreachable", pb.LoginFailure_LOGIN_FAILURE_NO_ANSWER},
}

// sshFailure reads from the end, since a jump host's banner may say anything.
func sshFailure(complaints string) failure {
	lines := lastLines(complaints)
	for _, line := range slices.Backward(lines) {
		for _, symptom := range symptoms {
			if strings.Contains(strings.ToLower(line), symptom.text) {
				return failure{symptom.kind, lines}
			}
		}
	}
	return failure{pb.LoginFailure_LOGIN_FAILURE_OTHER, append(lines, "ssh ended with status 255.")}
}

func stalledFailure(patience time.Duration, complaints string) failure {
	return failure{pb.LoginFailure_LOGIN_FAILURE_OTHER, append(lastLines(complaints), fmt.Sprintf("The session made no progress for %s.", patience))}
}

// shellFailure is for a host that admits the user and then runs no shell, or no guest.
func shellFailure(status int, printed string) failure {
	return failure{pb.LoginFailure_LOGIN_FAILURE_NOT_RUN,
		append(lastLines(printed), fmt.Sprintf("The session ended with status %d before the agent was ready.", status))}
}

func lastLines(text string) []string {
	const kept = 4
	lines := each.Where(each.Map(strings.Split(text, "\n"), strings.TrimSpace), func(line string) bool { return line != "" })
	return lines[max(len(lines)-kept, 0):]
}

// denial gathers what a host says of the folders in which the agent would not run.
type denial struct {
	reasons, refusals          []string
	noexec, selinux, fapolicyd bool
}

func (d *denial) add(verb, reason string) {
	switch verb {
	case "noexec":
		d.noexec = true
	case "refused":
		d.refusals = append(d.refusals, reason)
	case "selinux":
		d.selinux = true
	case "fapolicyd":
		d.fapolicyd = true
	}
	if reason != "" {
		d.reasons = append(d.reasons, reason)
	}
}

// failure names a policy only if it is in force and the error is the one that it gives: EPERM from
// fapolicyd, EACCES from SELinux.
func (d *denial) failure() failure {
	refusedWith := func(text string) bool {
		return slices.ContainsFunc(d.refusals, func(reason string) bool { return strings.Contains(reason, text) })
	}
	switch {
	case d.fapolicyd && refusedWith("Operation not permitted"):
		return failure{pb.LoginFailure_LOGIN_FAILURE_FAPOLICYD, d.reasons}
	case d.selinux && refusedWith("Permission denied"):
		return failure{pb.LoginFailure_LOGIN_FAILURE_SELINUX, d.reasons}
	case d.noexec && len(d.refusals) == 0:
		return failure{pb.LoginFailure_LOGIN_FAILURE_NOEXEC, d.reasons}
	default:
		return failure{pb.LoginFailure_LOGIN_FAILURE_NOT_RUN, d.reasons}
	}
}
