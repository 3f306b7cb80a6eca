//go:build kubernetes

package deploy

import (
	"crypto/rand"
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// sccDefinition lets a plain API server store an SCC. It has no schema, so it checks no field.
const sccDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: securitycontextconstraints.security.openshift.io}
spec:
  group: security.openshift.io
  scope: Cluster
  names: {kind: SecurityContextConstraints, plural: securitycontextconstraints}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// startAPIServer starts etcd and kube-apiserver on the workstation's loopback, and returns kubectl.
func startAPIServer(l *lab.Lab) func(args ...string) lab.Result {
	token := rand.Text()
	l.Operator.Must("openssl", "genrsa", "-out", "accounts.key", "2048")
	l.Operator.Start("etcd", "--data-dir", "/run/etcd")
	server := l.Operator.Start("kube-apiserver", "--etcd-servers", "http://127.0.0.1:2379", "--cert-dir", "certs",
		"--bind-address", "127.0.0.1", "--advertise-address", lab.Mgmt(254), "--service-cluster-ip-range", "198.18.0.0/24",
		"--token-auth-file", l.WriteFile("users.csv", token+",admin,1,system:masters\n"), "--authorization-mode", "RBAC",
		"--service-account-issuer", "https://lab.test", "--service-account-key-file", "accounts.key", "--service-account-signing-key-file", "accounts.key")
	kubectl := func(args ...string) lab.Result {
		return l.Operator.Run("kubectl", slices.Concat([]string{
			"--server", "https://localhost:6443", "--tls-server-name", "kubernetes", "--certificate-authority", "certs/apiserver.crt", "--token", token,
		}, args)...)
	}
	l.Await("the API server", func() bool { return !server.Running() || kubectl("get", "--raw", "/readyz").Status == 0 })
	return kubectl
}

func TestManifests(t *testing.T) {
	lab.Need(t, "etcd", "kube-apiserver", "kubectl", "openssl")
	t.Parallel()
	l := lab.New(t)
	must(t, os.CopyFS(l.Dir, os.DirFS(filepath.Join(deployFolder, "kubernetes"))))
	l.Operator.Must("cp", trust.AgentFile, trust.OperatorFile, "base")
	for _, name := range []string{"tls.crt", "tls.key", "password"} {
		l.WriteFile("https/"+name, "only stored")
	}
	must(t, os.Mkdir(filepath.Join(l.Dir, "site"), 0o755))
	l.WriteFile("site/kustomization.yaml", "resources: [../base]\ncomponents: [../https, ../nsswitch, ../volume]\n")

	kubectl := startAPIServer(l)
	kubectl("apply", "-f", l.WriteFile("scc.yaml", sccDefinition)).WantStatus(0)
	kubectl("wait", "--for=condition=Established", "-f", "scc.yaml").WantStatus(0)
	apply := func(manifests string) lab.Result {
		return kubectl("apply", "--server-side", "--validate=strict", "--warnings-as-errors", "-f", l.WriteFile("built.yaml", manifests))
	}
	// No controller runs, so the test makes a workload's pod, to see whether a level admits it.
	admit := func(workload, level string) lab.Result {
		if level != "" {
			kubectl("label", "--overwrite", "--field-manager=kubectl", "namespace", "probemesh", "pod-security.kubernetes.io/enforce="+level).WantStatus(0)
		}
		spec := kubectl("get", "-n", "probemesh", workload, "-o", "jsonpath={.spec.template.spec}").WantStatus(0).Stdout
		pod := l.WriteFile("pod.json", `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": `+spec+`}`)
		return kubectl("create", "-n", "probemesh", "--dry-run=server", "-f", pod)
	}

	for _, folder := range []string{"base", "site", "openshift"} {
		manifests := kubectl("kustomize", folder).WantStatus(0).Stdout
		wantOnlyTheAgentToken(t, manifests, read(t, l.Dir, trust.AgentFile))
		kubectl("label", "namespace", "probemesh", "pod-security.kubernetes.io/enforce-") // The first time there is none.
		apply(manifests).WantStatus(0)
		admit("daemonset/probemesh-agent", "").WantStatus(0)
		claims := kubectl("get", "-n", "probemesh", "deployment/probemesh-server", "-o", "jsonpath={..claimName}").WantStatus(0).Stdout
		if (claims != "") != (folder == "site") {
			t.Errorf("%s: only the volume component may need a StorageClass, and the server claims %q", folder, claims)
		}
		admit("deployment/probemesh-server", "").WantStatus(0)
		if refused := admit("daemonset/probemesh-agent", "baseline"); !strings.Contains(refused.Stderr, "violates PodSecurity") {
			t.Errorf("%s: Pod Security is not enforced, or the agent needs no privileged namespace:\n%s", folder, refused)
		}
		if mistyped := apply(strings.Replace(manifests, "hostNetwork:", "hostNetwrok:", 1)); !strings.Contains(mistyped.Stderr, "hostNetwrok") {
			t.Errorf("%s: an unknown field is not refused:\n%s", folder, mistyped)
		}
	}

	// A workload's pods are replaced only if its generation grows.
	kubectl("delete", "-n", "probemesh", "deployment/probemesh-server", "daemonset/probemesh-agent").WantStatus(0)
	kubectl("label", "namespace", "probemesh", "pod-security.kubernetes.io/enforce-").WantStatus(0)
	kubectl("apply", "-k", "site").WantStatus(0)
	l.Operator.Must(l.CtlPath(), "rotate", "add", "base")
	l.WriteFile("base/probemesh.yaml", "version: 1\nrules: [{from: all, to: all, ports: [6443]}]\n")
	l.WriteFile("https/tls.crt", "renewed")
	kubectl("apply", "-k", "site").WantStatus(0).WantOutput("configmap/probemesh-spec configured", "secret/probemesh-operator-token configured", "secret/probemesh-https configured")
	for workload, want := range map[string]string{"deployment/probemesh-server": "1", "daemonset/probemesh-agent": "2"} {
		if got := kubectl("get", "-n", "probemesh", workload, "-o", "jsonpath={.metadata.generation}").WantStatus(0).Stdout; got != want {
			t.Errorf("after new files, %s has generation %s, want %s", workload, got, want)
		}
	}

	for account, want := range map[string]string{"probemesh-agent": "yes", "probemesh-server": "no"} {
		kubectl("auth", "can-i", "use", "securitycontextconstraints/probemesh-agent", "-n", "probemesh",
			"--as", "system:serviceaccount:probemesh:"+account).WantOutput(want)
	}
}

func wantOnlyTheAgentToken(t *testing.T, manifests, token string) {
	t.Helper()
	var mounted []string
	for _, volume := range objectsOf(t, manifests, "DaemonSet")[0].Spec.Template.Spec.Volumes {
		for _, secret := range objectsOf(t, manifests, "Secret") {
			if secret.Metadata.Name == volume.Secret.SecretName {
				for _, encoded := range secret.Data {
					text, err := base64.StdEncoding.DecodeString(encoded)
					must(t, err)
					mounted = append(mounted, string(text))
				}
			}
		}
	}
	if !slices.Equal(mounted, []string{token}) {
		t.Errorf("the agent's pods get %d secrets, and should get agent.token alone", len(mounted))
	}
}
