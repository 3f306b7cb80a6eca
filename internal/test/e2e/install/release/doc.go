// Package release tests what `make dist` wrote. Its tests take the build tag dist; `make test-dist` runs them.
package release
