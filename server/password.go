package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/server/internal/httpauth"
)

// newPassword is for where there is no cat, as in the image.
func newPassword() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "password",
		Short: "Print the password of the server's page",
		Long: `password prints what the page asks for, with any user name. Run it on the server's host, as the
server's user or as root. The server's log names the file too.`,
		Example: `  probemesh-server password --data-dir /var/lib/probemesh`,
		Args:    command.NoArgs,
	}
	dir := cmd.Flags().String("data-dir", "", "the server's data `folder`, if it was given one")
	file := cmd.Flags().String("http-password-file", "", "the server's password `file`, if it was given one")
	cmd.RunE = func(*cobra.Command, []string) error {
		path, err := passwordPath(*file, *dir)
		if err != nil {
			return err
		}
		password, err := httpauth.ReadPassword(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("there is no %s; start the server first, or give --data-dir the folder that its log names", path)
		case errors.Is(err, fs.ErrPermission):
			return fmt.Errorf("%s: %w; run this as the server's user or as root", path, err)
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), password)
		return err
	}
	return cmd
}

func passwordPath(file, dir string) (path string, err error) {
	if file != "" {
		return file, nil
	}
	if dir == "" {
		if dir, err = defaultDataDir(defaultListen); err != nil {
			return "", fmt.Errorf("%w; give --data-dir the folder that the server's log names", err)
		}
	}
	return filepath.Join(dir, httpauth.OwnPasswordName), nil
}
