package hostlist

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

// "192.0.2.1 node1 master" of /etc/hosts and "192.0.2.1 root PASSWORD" of a list of logins have one
// shape. A word is therefore kept only if something shows it to be a name.

var usualUsers = strings.Fields(`root admin administrator user core ubuntu debian centos fedora rocky almalinux
	ec2-user cloud-user azureuser opc vagrant ansible deploy ops pi`)

// sieve is what a whole list tells about its lines.
type sieve struct {
	etcHosts bool           // it names localhost, as no list of logins does
	seconds  map[string]int // how many IPv4 addresses each word follows
	// inOneSubnet has the words that follow two addresses of one /24, as a host's name seldom does.
	inOneSubnet map[string]bool
}

func newSieve(lines []line) sieve {
	type place struct {
		word   string
		subnet netip.Prefix
	}
	holders := map[place]netip.Addr{}
	s := sieve{seconds: map[string]int{}, inOneSubnet: map[string]bool{}}
	for _, l := range lines {
		if address, ok := listing.ParseAddress(l.fields[0]); ok && len(l.fields) > 1 {
			s.etcHosts = s.etcHosts || address.IsLoopback() && slices.ContainsFunc(l.fields[1:], listing.IsLocal)
			if !address.Is4() {
				continue
			}
			at := place{l.fields[1], netip.PrefixFrom(address, 24).Masked()}
			if other, seen := holders[at]; seen && other != address {
				s.inOneSubnet[at.word] = true
			}
			holders[at] = address
			s.seconds[at.word]++
		}
	}
	return s
}

// sift parts the fields that describe a host from those that may be a user or a password.
func (s sieve) sift(l line) (kept, doubtful []string) {
	var first entry
	hosts, err := first.expand(l.fields[0])
	if err != nil || l.delimited && len(l.fields) > 2 || len(l.fields) == 1 || len(l.fields) > mostFields || listing.IsName(hosts[0]) {
		return l.fields, nil
	}
	name := l.fields[1]
	if first.login.User != "" || strings.Contains(name, "@") || s.isUser(name, l.fields[2:]) || s.isCommon(name) {
		return l.fields[:1], l.fields[1:]
	}
	if isAddress(name) { // The name follows both addresses of a dual stack.
		kept, doubtful = s.sift(line{fields: l.fields[1:]})
		return slices.Concat(l.fields[:1], kept), doubtful
	}
	kept = slices.Clone(l.fields[:2])
	for _, word := range l.fields[2:] {
		if isAddress(word) || s.etcHosts || related(name, word) {
			kept = append(kept, word)
		} else {
			doubtful = append(doubtful, word)
		}
	}
	return kept, doubtful
}

// isUser reports whether the word after an address is a user, by itself and what follows it.
func (s sieve) isUser(word string, rest []string) bool {
	user, password, _ := strings.Cut(word, ":")
	usual := slices.Contains(usualUsers, strings.ToLower(user))
	shared := s.seconds[word] > 1 && !s.etcHosts && !strings.ContainsAny(word, "0123456789.")
	unrelated := func(other string) bool { return !related(word, other) }
	return usual && password != "" || (usual || shared) && slices.ContainsFunc(rest, unrelated)
}

// isCommon reports whether a word is what several hosts have in common: their user or their password.
func (s sieve) isCommon(word string) bool { return s.inOneSubnet[word] && !s.etcHosts }

// related reports whether two names are one with and without its domain, or share a domain.
func related(a, b string) bool {
	hostA, domainA, _ := strings.Cut(strings.ToLower(a), ".")
	hostB, domainB, _ := strings.Cut(strings.ToLower(b), ".")
	return hostA == hostB && domainA != domainB || domainA == domainB && domainA != ""
}
