package kube

import (
	"slices"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// IsInstallerFile reports whether the documents configure Talos, k0s or RKE1.
func IsInstallerFile(documents []yamlfile.Value) bool { return installerOf(documents) != nil }

// ReadInstallerFile returns what such a file says. The files that it names are taken relative to dir.
func ReadInstallerFile(documents []yamlfile.Value, dir string) (listing.Listing, error) {
	r := newReader(nil)
	r.dir, r.listed = dir, map[string]string{}
	if err := installerOf(documents)(r, documents); err != nil {
		return listing.Listing{}, err
	}
	return r.finishListed()
}

func installerOf(documents []yamlfile.Value) func(*reader, []yamlfile.Value) error {
	switch {
	case slices.ContainsFunc(documents, isK0sctl), slices.ContainsFunc(documents, isK0sConfig):
		return (*reader).readK0s
	case slices.ContainsFunc(documents, isTalconfig):
		return (*reader).readTalconfig
	case slices.ContainsFunc(documents, isMachineConfig), slices.ContainsFunc(documents, isMachineResource):
		return (*reader).readMachineConfigs
	case slices.ContainsFunc(documents, isRKE):
		return (*reader).readRKE
	}
	return nil
}
