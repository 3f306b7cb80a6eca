// Package launch holds what the ways of starting guest agents share: finding the program for a
// host, and connecting to it over its standard streams.
package launch

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/probemesh/probemesh/internal/base/words"
)

const agentName = "probemesh-agent"

// architecture is a kind of processor, as Go and an ELF header name it.
type architecture struct {
	name    string
	machine elf.Machine
}

// architectures is keyed by what `uname -m` says.
var architectures = map[string]architecture{
	"x86_64":  {"amd64", elf.EM_X86_64},
	"aarch64": {"arm64", elf.EM_AARCH64},
	"armv7l":  {"arm", elf.EM_ARM},
	"i686":    {"386", elf.EM_386},
	"ppc64le": {"ppc64le", elf.EM_PPC64},
	"riscv64": {"riscv64", elf.EM_RISCV},
	"s390x":   {"s390x", elf.EM_S390},
}

// Binary is an agent, ready to send.
type Binary struct {
	Plain   []byte
	Gzipped func() []byte
}

// Shelf finds the agents on this machine, and packs each once.
type Shelf struct {
	folders []string
	loaders map[string]func() (Binary, error) // keyed like architectures
}

// NewShelf looks in the folder that is given, or else around this program.
func NewShelf(given string) (*Shelf, error) {
	s := &Shelf{folders: []string{given}, loaders: map[string]func() (Binary, error){}}
	if given == "" {
		self, err := os.Executable()
		if err == nil {
			self, err = filepath.EvalSymlinks(self)
		}
		if err != nil {
			return nil, fmt.Errorf("looking for the agents beside this program: %w; give --agent-dir", err)
		}
		s.folders = []string{filepath.Dir(self), filepath.Join(filepath.Dir(self), "..", "lib", "probemesh")}
	} else if _, err := os.ReadDir(given); err != nil {
		return nil, fmt.Errorf("--agent-dir: %w; name the folder that holds %s", err, agentName)
	}
	for machine, arch := range architectures {
		s.loaders[machine] = sync.OnceValues(func() (Binary, error) { return s.load(arch) })
	}
	return s, nil
}

// ForPlatform takes what `uname -sm` says.
func (s *Shelf) ForPlatform(platform string) (Binary, error) {
	system, machine, _ := strings.Cut(platform, " ")
	if system != "Linux" || s.loaders[machine] == nil {
		return Binary{}, fmt.Errorf("the host is %s, on which the agent does not run", platform)
	}
	return s.loaders[machine]()
}

// ForArchitecture takes a processor of Linux by its name in Go, as a Node gives it.
func (s *Shelf) ForArchitecture(name string) (Binary, error) {
	for machine, arch := range architectures {
		if arch.name == name {
			return s.loaders[machine]()
		}
	}
	return Binary{}, fmt.Errorf("the host's processor is %q, on which the agent does not run", name)
}

func (s *Shelf) load(arch architecture) (Binary, error) {
	own, unfit := agentName+"-linux-"+arch.name, ""
	for _, folder := range s.folders {
		// `make build` renews only the plain name, so the other may be stale.
		for _, path := range []string{filepath.Join(folder, agentName), filepath.Join(folder, own)} {
			content, err := os.ReadFile(path)
			switch {
			case os.IsNotExist(err):
			case err != nil:
				unfit += "; " + err.Error()
			case !runsOn(content, arch):
				unfit += "; " + path + " is not a program for it"
			default:
				return Binary{content, sync.OnceValue(func() []byte { return pack(content) })}, nil
			}
		}
	}
	return Binary{}, fmt.Errorf("the host needs %s, which is not in %s%s", own, words.List(s.folders), unfit)
}

func runsOn(program []byte, arch architecture) bool {
	file, err := elf.NewFile(bytes.NewReader(program))
	return err == nil && file.Machine == arch.machine
}

func pack(plain []byte) []byte {
	// Nothing can fail: the level is valid, and a buffer takes every write.
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = writer.Write(plain)
	writer.Close()
	return packed.Bytes()
}
