package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAMachineIDLeavesOnlyAsAHash(t *testing.T) {
	const id = "0123456789abcdef0123456789abcdef"
	etcWith := func(text string) string {
		etc := t.TempDir()
		if err := os.WriteFile(filepath.Join(etc, "machine-id"), []byte(text+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		return etc
	}
	etc := etcWith(id)
	own, again, clone := MachineID(etc), MachineID(etc), MachineID(etcWith(id))
	if own == nil || strings.Contains(own.String(), id[:12]) {
		t.Fatalf("got %v", own)
	}
	if own.GetKeeper() != again.GetKeeper() || own.GetKeeper() == clone.GetKeeper() || own.GetValue() != clone.GetValue() {
		t.Errorf("one file gives %v and %v, and its copy %v", own, again, clone)
	}
	if other := MachineID(etcWith(strings.Repeat("a", 32))); other.GetValue() == own.GetValue() {
		t.Errorf("two IDs give %v", other)
	}
	if unset := MachineID(etcWith("uninitialized")); unset != nil {
		t.Errorf("an image's placeholder gives %v", unset)
	}
}
