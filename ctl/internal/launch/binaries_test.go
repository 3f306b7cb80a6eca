package launch

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAgentIsChosenByItsELFHeader(t *testing.T) {
	folder := t.TempDir()
	write := func(name string, machine elf.Machine) []byte {
		header := elf.Header64{Machine: uint16(machine), Version: 1}
		copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
		content, _ := binary.Append(nil, binary.LittleEndian, header)
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return content
	}
	want := map[string][]byte{"Linux x86_64": write(agentName, elf.EM_X86_64), "Linux aarch64": write(agentName+"-linux-arm64", elf.EM_AARCH64)}
	write(agentName+"-linux-riscv64", elf.EM_X86_64)
	agents, err := NewShelf(folder)
	if err != nil {
		t.Fatal(err)
	}
	for platform, content := range want {
		agent, err := agents.ForPlatform(platform)
		if err != nil {
			t.Fatal(err)
		}
		reader, err := gzip.NewReader(bytes.NewReader(agent.Gzipped()))
		if err != nil {
			t.Fatal(err)
		}
		if unpacked, _ := io.ReadAll(reader); !slices.Equal(unpacked, content) || !slices.Equal(agent.Plain, content) {
			t.Errorf("%s gets the wrong agent", platform)
		}
	}
	for _, platform := range []string{"Linux riscv64", "Linux mips", "Darwin x86_64", ""} {
		if _, err := agents.ForPlatform(platform); err == nil {
			t.Errorf("%q gets an agent", platform)
		}
	}
	if agent, err := agents.ForArchitecture("arm64"); err != nil || !slices.Equal(agent.Plain, want["Linux aarch64"]) {
		t.Errorf("an arm64 Node gets the wrong agent: %v", err)
	}
}
