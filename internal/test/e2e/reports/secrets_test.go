package reports

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// canary stands for every secret. It is a valid name, so that no syntax keeps it out by chance.
const canary = "canary7secret"

var formats = []string{"text", "json", "junit", "markdown", "csv", "html"}

func planted(text string) string {
	return strings.NewReplacer("SECRET", canary, "ADDR1", lab.Data(1), "ADDR2", lab.Data(2), "LB", lab.Data(100)).Replace(text)
}

func wantNoSecret(t *testing.T, where, text string) {
	t.Helper()
	for line := range strings.Lines(strings.ToLower(text)) {
		if i := strings.Index(line, canary); i >= 0 {
			t.Errorf("%s has a secret: %s", where, line[max(0, i-100):min(len(line), i+100)])
		}
	}
}

// everyOutput runs a command, and searches what it prints and each format that it writes.
func everyOutput(t *testing.T, l *lab.Lab, ctl lab.Ctl, name string, args ...string) lab.Result {
	t.Helper()
	folder, err := os.MkdirTemp(l.Dir, "out")
	if err != nil {
		t.Fatal(err)
	}
	for _, format := range formats {
		if name != "plan" || format == "json" {
			args = append(args, "-o", format+"="+filepath.Join(folder, format))
		}
	}
	result := ctl.Run(name, args...)
	wantNoSecret(t, name, result.Stdout+result.Stderr)
	for _, format := range formats {
		text, _ := os.ReadFile(filepath.Join(folder, format)) // An error leaves only some.
		wantNoSecret(t, name+" as "+format, string(text))
	}
	return result
}

func TestNoSecretOfAnInventoryIsShown(t *testing.T) {
	l := lab.NewPlain(t, 2)
	ctl := l.StartMesh("--log-level", "debug")
	for text, status := range map[string]int{
		"ADDR1 root SECRET\nADDR2 n2 admin SECRET\n":                                                                                                  command.StatusPass,
		"root@ADDR1 SECRET\nADDR2 P@SECRET\n":                                                                                                         command.StatusPass,
		"name,ip,password,BMC user,BMC password\nn1,ADDR1,SECRET,SECRET,SECRET\n":                                                                     command.StatusPass,
		"server,SECRET\nn1,SECRET\n":                                                                                                                  command.StatusPass,
		"[all]\nn1 ansible_password=SECRET ansible_become_pass='a SECRET'\n[all:vars]\nk3s_token=SECRET\n":                                            command.StatusPass,
		"all: {hosts: {n1: {ansible_ssh_pass: SECRET, ansible_ssh_common_args: -o ProxyCommand=sshpass -p SECRET}}}":                                  command.StatusPass,
		"{kind: JoinConfiguration, nodeRegistration: {name: n1}, discovery: {bootstrapToken: {token: SECRET, apiServerEndpoint: 'h:1/?m=a@SECRET'}}}": command.StatusPass,
		"{baseDomain: a.test, pullSecret: SECRET, platform: {baremetal: {hosts: [{name: n1, bmc: {password: SECRET}}]}}}":                             command.StatusPass,
		"{kind: Machine, metadata: {name: m}, status: {failureReason: CreateError, failureMessage: cannot log in with SECRET}}":                       command.StatusFail,
		"{kind: BareMetalHost, metadata: {name: m}, status: {errorType: registration error, errorMessage: ipmi -p SECRET}}":                           command.StatusFail,

		"n1\nADDR2,root,SECRET\n":              command.StatusUsage,
		"n1\nroot:SECRET@n2\n":                 command.StatusUsage,
		"name,password,role\nn1,a,SECRET,\n":   command.StatusUsage,
		"[all]\nn1 ansible_password=a SECRET":  command.StatusUsage,
		"all: {hosts: {n1: {token: *SECRET}}}": command.StatusUsage,
	} {
		args := []string{"--port", "6443", "--wait", "0s", "--inventory", l.WriteFile("inventory", planted(text))}
		everyOutput(t, l, ctl, "plan", args...)
		everyOutput(t, l, ctl, "check", args...).WantStatus(status)
	}
	for _, node := range l.Nodes() {
		wantNoSecret(t, "an agent's log", node.Agent().Log())
	}
}

func TestNoErrorQuotesASecret(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	ctl := l.Operator.Ctl()
	for _, text := range []string{
		"endpoints: ['https://u:SECRET@LB/']", "endpoints: [{url: https://u:a,SECRET,b@LB/}]", "endpoints: ['https://LB/?a=1,SECRET']",
		"endpoints: ['https://LB:x/?token=SECRET']", "endpoints: [{'https://LB/?sig=SECRET': a}]", "vips: ['https://LB/?sig=SECRET']",
		"endpoints: [{url: 'tls://LB:1', ca: LS0tLS1CRUdJTiSECRET}]",
	} {
		everyOutput(t, l, ctl, "check", "-f", l.WriteFile("spec.yaml", planted("version: 1\n"+text))).WantComplaint(command.StatusUsage, "spec.yaml:2")
	}
	for _, args := range [][]string{
		{"--ssh", "root:SECRET@ADDR1"}, {"--ssh", "root@ADDR1:SECRET"}, {"--ssh", "ADDR1 root SECRET"},
		{"--ssh", "-i", l.WriteFile("hosts.ini", planted("n1 ansible_user=root/SECRET"))},
		{"--ssh", "ADDR1", "--ssh-key", "-----BEGIN OPENSSH PRIVATE KEY-----\nSECRET\n-----END OPENSSH PRIVATE KEY-----"},
		{"--inventory", "https://u:SECRET@LB/hosts?sig=SECRET"},
	} {
		for i := range args {
			args[i] = planted(args[i])
		}
		everyOutput(t, l, ctl, "matrix", args...).WantStatus(command.StatusUsage)
	}
}

// balancer answers each request with a redirect that repeats it, and returns those so far.
func balancer(t *testing.T, l *lab.Lab) (requests func() []string) {
	t.Helper()
	var mu sync.Mutex
	var seen []string
	lb := l.NewHost("lb")
	lb.Plug("eth0", l.Data, lab.Data(100)+"/24")
	server := &httptest.Server{Listener: lb.Listen("", 80), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, r.RequestURI)
		http.Redirect(w, r, "/login?"+r.URL.RawQuery, http.StatusFound)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func TestAQueryIsSentAndNotShown(t *testing.T) {
	l := lab.NewPlain(t, 2)
	requests := balancer(t, l)
	l.Node(2).Nft(planted(`table ip site { chain out { type filter hook output priority 0; tcp dport 82 drop comment "see https://wiki/?key=SECRET"; }; }`))
	mesh := l.StartMesh("--log-level", "debug")
	spec := l.WriteFile("spec.yaml", planted("version: 1\nendpoints: ['http://LB/readyz?token=SECRET#SECRET', 'https://LB:81/a;id=SECRET', 'http://LB:82?SECRET']"))
	server := l.Node(1).StartServer("--log-level", "debug", "--spec", spec, "--every", "1h")
	server.AwaitLog("scheduled run\"")
	served := l.Operator.Ctl("--server", lab.Mgmt(1))

	everyOutput(t, l, l.Operator.Ctl(), "plan", "-f", spec).WantOutput("/readyz?redacted")
	for _, ctl := range []lab.Ctl{mesh, served} {
		everyOutput(t, l, ctl, "plan", "-f", spec).WantOutput("/readyz?redacted")
		everyOutput(t, l, ctl, "check", "-f", spec, "--probe-timeout", "200ms").WantStatus(command.StatusFail).WantOutput("/readyz?redacted", "HTTP 302", "https://wiki/")
	}
	if got, want := requests(), slices.Repeat([]string{"/readyz?token=" + canary}, 2*3); !slices.Equal(got, want) {
		t.Errorf("two nodes in three runs asked for %q, want %q", got, want)
	}

	for _, run := range []string{"latest", "latest~1"} {
		everyOutput(t, l, served, "show", run).WantOutput("/readyz?redacted")
	}
	for _, path := range []string{"/metrics", "/api/runs", "/api/runs/latest/report"} {
		status, body := l.Node(1).Get(server.PageURL() + path)
		if wantNoSecret(t, path, body); status != http.StatusOK {
			t.Errorf("%s: status %d", path, status)
		}
	}
	wantNoSecret(t, "a log", server.Log()+l.Node(1).Agent().Log()+l.Node(2).Agent().Log())

	earlier := strings.ReplaceAll(served.Run("show", "latest", "-o", "json").Stdout, "readyz?redacted", "readyz?token="+canary)
	saved := l.WriteFile("earlier.json", earlier)
	for _, format := range formats {
		wantNoSecret(t, "an earlier release's report", l.Operator.Run(l.CtlPath(), "explain", saved, "-o", format).WantStatus(command.StatusFail).Stdout)
	}
}
