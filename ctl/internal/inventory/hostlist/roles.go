package hostlist

import (
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/words"
)

var (
	twoWordRoles = strings.NewReplacer("control plane", listing.ControlPlane, "load balancer", "load-balancer", "jump host", "jump-host")
	// What follows a role in brackets qualifies it, as in "worker (GPU)".
	bracketed     = regexp.MustCompile(`[(\[]([^()\[\]]*)[)\]]`)
	roleSeparator = regexp.MustCompile(`\s*[,;|/+&:\n]\s*|\s+(and|[-–—])\s+`)
	// An ordinal, as in "master-2", tells the holders of a role apart.
	ordinal = regexp.MustCompile(`[-_]?\d+$`)
)

// rolesIn returns the roles that someone wrote in a cell.
func rolesIn(cell string) (roles []string) {
	cell = twoWordRoles.Replace(strings.ToLower(cell))
	for _, phrase := range roleSeparator.Split(bracketed.ReplaceAllString(cell, " "), -1) {
		roles = append(roles, rolesInPhrase(phrase)...)
	}
	for _, match := range bracketed.FindAllStringSubmatch(cell, -1) {
		// Several words are a note, such as "was a master".
		for _, word := range roleSeparator.Split(strings.TrimSpace(match[1]), -1) {
			if listing.IsName(word) {
				roles = append(roles, word)
			}
		}
	}
	return roles
}

func rolesInPhrase(phrase string) (roles []string) {
	fields := strings.Fields(phrase)
	for i, word := range fields {
		word = strings.TrimRight(word, "*.")
		// In "master node" and "etcd server" the last word is no role of its own.
		filler := slices.Contains([]string{"node", "host", "server"}, strings.TrimSuffix(word, "s")) && i > 0 && isKnown(fields[i-1])
		number := i > 0 && strings.Trim(word, "#0123456789") == ""
		if filler || number {
			continue
		}
		roles = append(roles, word)
		if base := ordinal.ReplaceAllString(word, ""); !isKnown(word) && isKnown(base) {
			roles = append(roles, base)
		} else if usual := listing.UsualName(word); usual != "" {
			roles = append(roles, usual)
		}
	}
	return roles
}

// isKnown reports whether a role is one that decides which ports a host gets.
func isKnown(role string) bool {
	group := listing.GroupNamed(role)
	return group.Roles != nil || group.Outside
}

func isOutside(role string) bool { return listing.GroupNamed(role).Outside }

// misspelt returns the usual role that an unknown one is nearly.
func misspelt(role string) (meant string, near bool) {
	if isKnown(role) || role == "" {
		return "", false
	}
	meant, near = words.Nearest(role, []string{"master", listing.ControlPlane, "controller", listing.Worker, listing.Etcd})
	return meant, near && meant[0] == role[0]
}
