// Package job is what the guest's first process and the machine outside agree on.
package job

import (
	"context"
	"os/exec"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab/sandbox"
)

// The layout of the initial file system, and the tag of the machine's files.
const (
	BootModules = "/modules"     // loaded in the order of their names
	ConfigFile  = "/config.json" // a Config
	RootTag     = "machine"
)

// Config tells the guest where things are among the machine's files.
type Config struct {
	Modules  string // the folder that becomes /lib/modules
	Modprobe string
}

// Job is a program to run in a sandbox in the guest.
type Job struct {
	Command []string
	Env     []string
	Dir     string
	Timeout time.Duration
}

// Result is how a job ended.
type Result struct {
	Status int    // -1 if it was killed
	Output string // standard output and error together
}

// RunMethod is Runner.Run's name in net/rpc.
const RunMethod = "Runner.Run"

// Runner is the guest's net/rpc service.
type Runner struct{}

// Run runs a job to its end. It fails only if the job cannot start.
func (Runner) Run(job Job, result *Result) error {
	ctx, cancel := context.WithTimeout(context.Background(), job.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, job.Command[0], job.Command[1:]...)
	cmd.Env, cmd.Dir = job.Env, job.Dir
	sandbox.Confine(cmd)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		return err
	}
	*result = Result{Status: cmd.ProcessState.ExitCode(), Output: string(output)}
	if ctx.Err() != nil {
		result.Output += "killed after " + job.Timeout.String() + "\n"
	}
	return nil
}
