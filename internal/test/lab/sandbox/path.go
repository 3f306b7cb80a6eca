package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// systemFolders hold nft, modprobe and their like, and Debian leaves them out of a user's PATH.
var systemFolders = []string{"/usr/local/sbin", "/usr/sbin", "/sbin"}

// Path returns the PATH for programs in a sandbox.
func Path() string {
	return strings.Join(append(filepath.SplitList(os.Getenv("PATH")), systemFolders...), ":")
}

// LookPath finds a program on Path.
func LookPath(program string) (string, error) {
	if found, err := exec.LookPath(program); err == nil {
		return found, nil
	}
	for _, folder := range systemFolders {
		if found, err := exec.LookPath(filepath.Join(folder, program)); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("the program %s is not installed", program)
}
