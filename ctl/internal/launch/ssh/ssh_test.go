package ssh

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

func TestTargets(t *testing.T) {
	listed := []listing.Host{
		{NodeRecord: &pb.NodeRecord{Name: "cp"}, Login: listing.Login{Host: "192.0.2.1", User: "core", Port: 2222}},
		{NodeRecord: &pb.NodeRecord{Name: "w1", Addresses: []string{"192.0.2.2"}}},
		{NodeRecord: &pb.NodeRecord{Name: "w2"}},
	}
	for entries, want := range map[string]string{
		"":                                 "cp=core@192.0.2.1:2222 w1=192.0.2.2 w2=w2",
		"root@cp 192.0.2.2":                "cp=root@192.0.2.1:2222 w1=192.0.2.2",
		"192.0.2.1:2223 other other":       "=192.0.2.1:2223 =other",
		"2001:db8::1 a@b@[2001:db8::2]:22": "=2001:db8::1 =a@b@[2001:db8::2]:22",
	} {
		targets, err := Targets(strings.Fields(entries), listed)
		if got := strings.Join(each.Map(targets, func(t Target) string { return t.Record.GetName() + "=" + t.String() }), " "); got != want || err != nil {
			t.Errorf("%q gives %q, %v; want %q", entries, got, err, want)
		}
	}
	for _, entry := range []string{"-v", "-l@host", "user@-v", "@host", "user@", "host:0", "host:ssh", "a b", "a;b", "$(a)@host"} {
		if _, err := Targets([]string{entry}, nil); err == nil {
			t.Errorf("%q is accepted", entry)
		}
	}
}

func FuzzTargets(f *testing.F) {
	for _, seed := range []string{"host", "user@host:22", "[2001:db8::1]:22", "-oA=b", "fe80::1%$(a)"} {
		f.Add(seed)
	}
	f.Fuzz(staysData[*testing.T])
}

func TestNoEntryBecomesAnOptionOrACommand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { staysData(t, rapid.StringMatching(`[a1@:\[\]%;$ -]{0,6}`).Draw(t, "entry")) })
}

func staysData[T interface{ Errorf(string, ...any) }](t T, entry string) {
	targets, _ := Targets([]string{entry}, nil)
	for _, target := range targets {
		for _, word := range []string{target.Host, target.User} {
			if strings.HasPrefix(word, "-") || strings.ContainsAny(word, " \n;$`'\"|&<>()") {
				t.Errorf("%q hands ssh %q", entry, word)
			}
		}
	}
}

func TestSSHsReasonIsRecognised(t *testing.T) {
	for complaints, want := range map[string]pb.LoginFailure{
		"ssh: Could not resolve hostname w1: Name or service not known\r\n":                                  pb.LoginFailure_LOGIN_FAILURE_NAME,
		"Permission denied (to strangers)\nchannel 0: open failed: connect failed: No route to host\nclosed": pb.LoginFailure_LOGIN_FAILURE_NO_ANSWER,
		"kex_exchange_identification: read: Connection reset by peer":                                        pb.LoginFailure_LOGIN_FAILURE_OTHER,
	} {
		if got := sshFailure(complaints).kind; got != want {
			t.Errorf("%q is %v, want %v", complaints, got, want)
		}
	}
}

func TestPolicyIsNamedOnlyOnEvidence(t *testing.T) {
	const noexec, eacces, eperm = "noexec /tmp is mounted noexec", "refused /var/tmp: Permission denied", "refused /var/tmp: Operation not permitted"
	for _, c := range []struct {
		remarks []string
		want    pb.LoginFailure
	}{
		{[]string{noexec, "selinux", "fapolicyd"}, pb.LoginFailure_LOGIN_FAILURE_NOEXEC},
		{[]string{noexec, eacces, "selinux", "fapolicyd"}, pb.LoginFailure_LOGIN_FAILURE_SELINUX},
		{[]string{noexec, eperm, "selinux", "fapolicyd"}, pb.LoginFailure_LOGIN_FAILURE_FAPOLICYD},
		{[]string{noexec, eacces}, pb.LoginFailure_LOGIN_FAILURE_NOT_RUN},
		{[]string{eperm, "selinux"}, pb.LoginFailure_LOGIN_FAILURE_NOT_RUN},
		{[]string{"unwritable /tmp: Permission denied", "selinux"}, pb.LoginFailure_LOGIN_FAILURE_NOT_RUN},
	} {
		var d denial
		for _, remark := range c.remarks {
			verb, reason, _ := strings.Cut(remark, " ")
			d.add(verb, reason)
		}
		if got := d.failure().kind; got != c.want {
			t.Errorf("%q is %v, want %v", c.remarks, got, c.want)
		}
	}
}
