//go:build !linux

package cli

import (
	"errors"
	"os"
)

func createWhole(string, func(*os.File) error) error { return errors.ErrUnsupported }
