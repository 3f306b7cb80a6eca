package host

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// Hostname returns the kernel's host name, or nil if it cannot be read.
func Hostname() *pb.Identifier {
	name, err := os.Hostname()
	if err != nil {
		return nil
	}
	return identifier(words.Clean(name), "/proc/self/ns/uts")
}

// An image has an empty file or the word "uninitialized" until its first boot.
var machineID = regexp.MustCompile(`^[0-9a-f]{32}$`)

// MachineID returns a hash that is keyed with the ID, as machine-id(5) asks, or nil if there is no ID.
// In a container, etc is where the host's files are.
func MachineID(etc string) *pb.Identifier {
	path := filepath.Join(cmp.Or(etc, "/etc"), "machine-id")
	id := readText(path)
	if !machineID.MatchString(id) {
		return nil
	}
	return identifier(keyedHash(id, "probemesh machine-id"), path)
}

// identifier takes a file of this boot for the value's keeper. Its device is left out, since every
// container of one image has its own.
func identifier(value, path string) *pb.Identifier {
	var file unix.Stat_t
	boot := readText("/proc/sys/kernel/random/boot_id")
	if boot == "" || unix.Stat(path, &file) != nil {
		return nil
	}
	return &pb.Identifier{Value: value, Keeper: keyedHash(boot, fmt.Sprint("probemesh inode ", file.Ino))}
}

func keyedHash(key, text string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil)[:12])
}
