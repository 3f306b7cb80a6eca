package inventory

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// tangled writes an inventory of nested groups that set the same variables in every place and form.
func tangled(random *rand.Rand) (files []string) {
	const groups = 24
	var ini strings.Builder
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	for g := range groups {
		fmt.Fprintf(&ini, "[g%d]\n", g)
		for range 3 {
			pattern := pick("h%d", "h%d:2022", "h%d-[08:11]", "h%d-[:6:3].example.com", "h%d-[y:B]", "[a:b]%d-[1:2]x")
			vars := pick("", "", " ansible_user=own#comment", ` note="a 'b' #c" ansible_user="'x y'"`, ` ansible_user=a\ b ansible_port='24'`)
			fmt.Fprintf(&ini, pattern+"%s\n", random.IntN(8), vars)
		}
		fmt.Fprintf(&ini, "[g%d:vars]\n", g)
		fmt.Fprintf(&ini, pick("ansible_user=u%d\n", "ansible_user = 'u%d' # c\n", "ansible_port=1%d\n", "ansible_user=p%d\nansible_group_priority=9\n"), g)
		if g > 0 && random.IntN(3) > 0 {
			fmt.Fprintf(&ini, "[g%d:children]\ng%d\n", g, random.IntN(g))
		}
		if random.IntN(8) == 0 {
			files = append(files, fmt.Sprintf(pick("group_vars/g%d", "group_vars/g%d.yaml", "group_vars/g%d/a.yml"), g), fmt.Sprintf("ansible_user: file%d", g))
		}
	}
	return append(files, "group_vars/all.yml", "ansible_port: 99", "host_vars/h1.yml", "ansible_user: mine", "hosts", ini.String())
}

// Ansible's listing has every range expanded and every variable settled, so to read the same from it
// as from its input is to agree with Ansible.
func TestAgreesWithAnsible(t *testing.T) {
	if _, err := exec.LookPath("ansible-inventory"); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	compare := func(t *testing.T, path string) {
		command := exec.CommandContext(t.Context(), "ansible-inventory", "--list", "-i", path)
		command.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+t.TempDir(), "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=1")
		listed, err := command.Output()
		if err != nil {
			t.Fatalf("ansible-inventory: %v", err)
		}
		ours, err := Load([]string{path}, nil)
		if err != nil {
			t.Fatal(err)
		}
		theirs := mustLoad(t, string(listed))
		ours.Remarks, theirs.Remarks = nil, nil
		expect(t, slices.Sorted(slices.Values(describe(ours))), slices.Sorted(slices.Values(describe(theirs))))
	}
	for _, name := range []string{"kubespray/hosts.ini", "k3s.yml"} {
		t.Run(name, func(t *testing.T) { compare(t, "testdata/"+name) })
	}
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			writeFiles(t, tangled(rand.New(rand.NewPCG(seed, 0)))...)
			compare(t, "hosts")
		})
	}
}
