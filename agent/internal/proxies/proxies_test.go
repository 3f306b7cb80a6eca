package proxies

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
)

const (
	dropIn   = "etc/systemd/system/kubelet.service.d/proxy.conf"
	packaged = "usr/lib/systemd/system/kubelet.service"
)

func host(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return root
}

func TestRead(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"exceptions alone": {files: map[string]string{"etc/environment": "NO_PROXY=a\nTOKEN=b\n#HTTP_PROXY=p"}},
		"logins": {
			map[string]string{"etc/environment": "export https_proxy=\"http://p:1\"\r\nno_proxy='a, b' # ours"},
			[]string{"login sessions https_proxy=http://p:1 /etc/environment", "login sessions no_proxy=a,b /etc/environment"},
		},
		"a continued line": {
			map[string]string{dropIn: "[Unit]\nEnvironment=HTTP_PROXY=x\n[Service]\nEnvironment = \"HTTPS_PROXY=p:1\" \\\n# why\n  NO_PROXY='a, b'"},
			[]string{"kubelet.service HTTPS_PROXY=p:1 /" + dropIn, "kubelet.service NO_PROXY=a,b /" + dropIn},
		},
		"a reset":            {files: map[string]string{packaged: "[Service]\nEnvironment=HTTPS_PROXY=p", dropIn: "[Service]\nEnvironment="}},
		"unset":              {files: map[string]string{packaged: "[Service]\nUnsetEnvironment=HTTPS_PROXY", dropIn: "[Service]\nEnvironment=HTTPS_PROXY=p"}},
		"a shadowed drop-in": {files: map[string]string{packaged + ".d/proxy.conf": "[Service]\nEnvironment=HTTPS_PROXY=p", dropIn: ""}},
		"a file overrides": {
			map[string]string{
				packaged: "[Service]\nEnvironmentFile=-/etc/default/%N\nEnvironmentFile=-/absent", dropIn: "[Service]\nEnvironment=HTTPS_PROXY=p",
				"etc/default/kubelet": "HTTPS_PROXY=\"q\"\nexport NO_PROXY=a",
			},
			[]string{"kubelet.service HTTPS_PROXY=q /etc/default/kubelet"},
		},
		"defaults are inherited": {
			map[string]string{"etc/systemd/system.conf": "[Manager]\nDefaultEnvironment=HTTPS_PROXY=p", dropIn: "[Service]\nEnvironment=NO_PROXY=a"},
			[]string{
				"kubelet.service HTTPS_PROXY=p /etc/systemd/system.conf", "kubelet.service NO_PROXY=a /" + dropIn,
				"systemd's services HTTPS_PROXY=p /etc/systemd/system.conf",
			},
		},
		"too large": {map[string]string{"etc/environment": strings.Repeat("\n", largestFile+1)}, []string{"/etc/environment: larger than 1 MiB"}},
	} {
		found := Read(host(c.files), nil)
		got := found.GetUnread()
		for _, env := range found.GetEnvironments() {
			for _, v := range env.GetVariables() {
				got = append(got, fmt.Sprintf("%s %s=%s %s", env.GetUser(), v.GetName(), v.GetValue(), v.GetFile()))
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestRedactProxy(t *testing.T) {
	for value, want := range map[string]string{
		"http://proxy.example:3128/":   "http://proxy.example:3128",
		"http://me:p@ss@[2001:db8::1]": "http://redacted@[2001:db8::1]",
		"token@proxy:3128":             "redacted@proxy:3128",
		"http://me:12/34@proxy":        hidden,
		"http://proxy/?key=a@b":        hidden,
		"proxy:3128:me:secret":         hidden,
		"http://me:secret":             hidden,
	} {
		if got := redactProxy(value, "HTTP_PROXY="+value); got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}

// everywhere returns a host with the same lines in each kind of file.
func everywhere(text string) fstest.MapFS {
	return host(map[string]string{
		"etc/environment": text, "env": text, "etc/systemd/system.conf": "[Manager]\nDefaultEnvironment=" + text,
		dropIn: "[Service]\nEnvironment=" + text, "etc/systemd/system/crio.service": "[Service]\nEnvironmentFile=/env",
	})
}

func FuzzNoPasswordLeaves(f *testing.F) {
	for _, middle := range []string{"", "@", "#", " ", "/", "?", ",", ",a,", `"`, "'", `\`, "://", "%zz", "\xff", "@a ", "@a#"} {
		f.Add(middle)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		const secret = "7391"
		if strings.ContainsAny(middle, "\r\n") || strings.Contains(strings.ToLower(middle), "_proxy=") {
			t.Skip("that begins another variable")
		}
		url := "http://me:" + secret + middle + secret + "@proxy:3128"
		lines := []string{"HTTPS_PROXY=" + url, "NO_PROXY=a," + url}
		if found := Read(everywhere(strings.Join(lines, "\n")), lines); strings.Contains(found.String(), secret) {
			t.Errorf("%s shows in %v", url, found)
		}
	})
}

func FuzzAnyFileCanBeSent(f *testing.F) {
	f.Add("HTTPS_PROXY=\"p\xff\" \\\n NO_PROXY='\xff,a\nEnvironmentFile=/[\xff")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := proto.Marshal(Read(everywhere(text), []string{text})); err != nil {
			t.Error(err)
		}
	})
}
