package spec

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

//go:embed profiles/*.yaml
var profileFiles embed.FS

// Profile is what a platform needs of its network.
type Profile struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Sources     []string `json:"sources"`
	// Text is the file, which is a spec.
	Text string `json:"-"`

	doc *document
}

// ProfileNames returns the name of every profile, in order.
func ProfileNames() []string {
	files, _ := profileFiles.ReadDir("profiles") // The compiler has checked that it is there.
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = strings.TrimSuffix(file.Name(), ".yaml")
	}
	slices.Sort(names)
	return names
}

func profileName(text string) (string, error) {
	name, names := strings.ToLower(strings.TrimSpace(text)), ProfileNames()
	if slices.Contains(names, name) {
		return name, nil
	}
	if meant, near := words.Nearest(name, names); near {
		return "", fmt.Errorf("no profile is named %q; did you mean %s?", text, meant)
	}
	return "", fmt.Errorf("no profile is named %q; `probemeshctl profiles` lists them", text)
}

// LookupProfile returns the profile of a name, in any letter case.
func LookupProfile(name string) (Profile, error) {
	name, err := profileName(name)
	if err != nil {
		return Profile{}, err
	}
	file := "profiles/" + name + ".yaml"
	text, err := profileFiles.ReadFile(file)
	if err != nil {
		return Profile{}, err
	}
	doc, err := parse(file, text, func(string) ([]byte, error) { return nil, fs.ErrNotExist })
	if err != nil {
		return Profile{}, err
	}
	return Profile{name, doc.description, doc.sources, string(text), doc}, nil
}

// Include adds to a spec the rules and roles of profiles, and of those that they include, and their
// limits where it has none. A profile that the spec has already is left out.
// A network plug-in that a platform sets up in its own way stands for that way.
func Include(s *pb.Spec, profiles ...string) error {
	names := make([]string, len(profiles))
	for i, text := range profiles {
		var err error
		if names[i], err = profileName(text); err != nil {
			return err
		}
	}
	for _, name := range names {
		if !slices.Contains(s.GetProfiles(), name) {
			name = asBundled(name, slices.Concat(s.GetProfiles(), names))
		}
		if err := include(s, name); err != nil {
			return err
		}
	}
	return nil
}

func include(s *pb.Spec, profiles ...string) error {
	for _, name := range profiles {
		profile, err := LookupProfile(name)
		if err != nil {
			return err
		}
		if slices.Contains(s.GetProfiles(), profile.Name) {
			continue
		}
		s.Profiles = append(s.Profiles, profile.Name)
		// A profile's own limits come before those of the profiles that it includes, and its roles after.
		origin := "profile " + profile.Name
		fillLimits(s, profile.doc.spec.GetLimits(), origin)
		if err := include(s, profile.doc.profiles...); err != nil {
			return err
		}
		for _, role := range profile.doc.spec.GetRoles() {
			role.Origin = origin
			s.Roles = append(s.Roles, role)
		}
		for _, rule := range profile.doc.spec.GetRules() {
			rule.Origin, rule.FromProfile = origin, true
			s.Rules = append(s.Rules, rule)
		}
	}
	return nil
}

func fillLimits(s *pb.Spec, defaults *pb.Limits, origin string) {
	if defaults == nil {
		return
	}
	own := cmp.Or(s.GetLimits(), new(pb.Limits))
	s.Limits = &pb.Limits{
		Latency:   cmp.Or(own.Latency, defaults.Latency),
		Loss:      cmp.Or(own.Loss, defaults.Loss),
		ClockSkew: cmp.Or(own.ClockSkew, defaults.ClockSkew),
	}
	if s.Limits.LatencyOrigin = own.GetLatencyOrigin(); own.Latency == nil && defaults.Latency != nil {
		s.Limits.LatencyOrigin = origin
	}
}
