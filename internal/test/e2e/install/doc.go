// Package install tests `make install`, and the versions of packages.
package install
