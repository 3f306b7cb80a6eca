//go:build !linux

package history

import "os"

// memoryFile returns a file without a name.
func memoryFile() (*os.File, error) {
	file, err := os.CreateTemp("", fileName)
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
