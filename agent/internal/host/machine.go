package host

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
)

// machine stands for this boot's network stack. /etc/machine-id would not do: clones share it.
func machine() string {
	boot := readText("/proc/sys/kernel/random/boot_id")
	namespace, err := os.Readlink("/proc/self/ns/net")
	if boot == "" || err != nil {
		return ""
	}
	sum := sha256.Sum256([]byte(boot + namespace))
	return hex.EncodeToString(sum[:12])
}
