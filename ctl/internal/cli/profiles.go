package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/probemesh/probemesh/internal/spec"
)

func newProfiles() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "profiles [NAME...]",
		Short: "List the built-in profiles, or print some",
		Long: `profiles lists the platforms whose ports are built in. Given names, it prints their files.

Each file is a spec: save one, edit it, and give it to check with -f.`,
		Example: `  probemeshctl profiles
  probemeshctl profiles kubeadm > probemesh.yaml`,
		ValidArgs: spec.ProfileNames(),
	}
	form := textFormat
	cmd.Flags().VarP(&form, "output", "o", "text, or json for the names, descriptions and sources")
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		show := printProfiles
		if len(names) == 0 {
			names, show = spec.ProfileNames(), listProfiles
		}
		if form == jsonFormat {
			show = listProfilesInJSON
		}
		profiles := make([]spec.Profile, len(names))
		for i, name := range names {
			var err error
			if profiles[i], err = spec.LookupProfile(name); err != nil {
				return err
			}
		}
		return show(cmd.OutOrStdout(), profiles)
	}
	return cmd
}

func listProfiles(w io.Writer, profiles []spec.Profile) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, profile := range profiles {
		fmt.Fprintf(table, "%s\t%s\n", profile.Name, profile.Description)
	}
	return table.Flush()
}

func listProfilesInJSON(w io.Writer, profiles []spec.Profile) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(map[string][]spec.Profile{"profiles": profiles})
}

func printProfiles(w io.Writer, profiles []spec.Profile) error {
	separator := ""
	for _, profile := range profiles {
		if _, err := fmt.Fprintf(w, "%s# profile %s\n%s", separator, profile.Name, profile.Text); err != nil {
			return err
		}
		separator = "---\n"
	}
	return nil
}

func newSchema() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a spec, for editors",
		Long: `schema prints the JSON Schema of a spec. Editors that use the YAML language server complete and
check a spec whose first line is:

  # yaml-language-server: $schema=probemesh.schema.json`,
		Example:               "  probemeshctl schema > probemesh.schema.json",
		Args:                  arguments(0, 0),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), spec.Schema)
			return err
		},
	}
}
