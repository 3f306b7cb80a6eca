package spec

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/probemesh/probemesh/internal/model/finding"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
)

// The functions of this file parse a scalar, and return it in its one canonical form.

func prose(text string) (string, error) { return strings.Join(strings.Fields(text), " "), nil }

func name(text string) (string, error) {
	foreign := func(r rune) bool { return r == '+' || r == ',' || r == ' ' || !unicode.IsPrint(r) }
	if text == "" || strings.ContainsFunc(text, foreign) {
		return "", fmt.Errorf("%q is not one name; write it without spaces, commas or \"+\"", text)
	}
	return text, nil
}

func lowerName(text string) (string, error) { return name(strings.ToLower(text)) }

func roleName(text string) (string, error) {
	role, err := lowerName(text)
	if _, isState := states[role]; isState {
		return "", fmt.Errorf("%s is a state, not a role; give a node `state: %[1]s`", role)
	}
	if role == "all" {
		return "", fmt.Errorf("%s selects every node, and is not a role; remove it", role)
	}
	return role, err
}

func selector(text string) (string, error) {
	terms := strings.Split(text, "+")
	for i, term := range terms {
		var err error
		if terms[i], err = lowerName(strings.TrimSpace(term)); err != nil {
			return "", fmt.Errorf("%q is not a selector; write [a, b] for the nodes that are either, or a+b for those that are both", text)
		}
	}
	return strings.Join(terms, "+"), nil
}

func choice[T any](values map[string]T) func(string) (T, error) {
	return func(text string) (T, error) {
		value, known := values[strings.ToLower(text)]
		if !known {
			return value, fmt.Errorf("%q is unknown; %s", text, suggest(text, slices.Sorted(maps.Keys(values))))
		}
		return value, nil
	}
}

func address(text string) (string, error) {
	if p, err := netip.ParsePrefix(text); err == nil {
		return "", fmt.Errorf("%s is a prefix; write the address alone, as in %s", text, p.Addr())
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.Zone() != "" || addr.IsUnspecified() || addr.IsMulticast() {
		return "", fmt.Errorf("%q is not a host's IP address; write one such as 192.0.2.1 or 2001:db8::1", text)
	}
	return addr.Unmap().String(), nil
}

func prefix(text string) (string, error) {
	p, err := netip.ParsePrefix(text)
	if err != nil || p.Addr().Is4In6() {
		return "", fmt.Errorf("%q is not a prefix; write one such as 192.0.2.0/24 or 2001:db8::/64", text)
	}
	return p.Masked().String(), nil
}

func prefixOrAddress(text string) (string, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		text = fmt.Sprintf("%s/%d", addr, addr.BitLen())
	}
	return prefix(text)
}

func card(text string) (*pb.NicRecord, error) {
	mac, err := net.ParseMAC(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a hardware address; write one such as 00:00:5e:00:53:01", text)
	}
	return &pb.NicRecord{Mac: mac.String()}, nil
}

func mtu(text string) (uint32, error) {
	const least, most = 68, 65536
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is not an MTU; write a number from %d to %d, such as 9000", text, least, most)
	}
	return uint32(n), nil
}

func portRange(text string) (string, error) {
	ports, err := port.Parse(text)
	if err != nil {
		return "", err
	}
	return ports.String(), nil
}

func duration(text string) (*durationpb.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d <= 0 {
		return nil, fmt.Errorf("%q is not a duration above zero; write one with its unit, such as 100ms or 2s", text)
	}
	return durationpb.New(d), nil
}

// day takes the year first, since 05/06/2027 is May to some and June to others.
func day(text string) (string, error) {
	date, err := time.Parse("2006-1-2", strings.NewReplacer("/", "-", ".", "-").Replace(text))
	if err != nil {
		return "", fmt.Errorf("%q is not a day; write the year, month and day, such as 2027-05-31", text)
	}
	return date.Format(time.DateOnly), nil
}

// percentage demands the sign, since 0.5 could be half or one in two hundred.
func percentage(text string) (*float64, error) {
	number, signed := strings.CutSuffix(text, "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err == nil && (n == 0 || signed && n > 0 && n < 100) {
		return new(n / 100), nil
	}
	return nil, fmt.Errorf("%q is not a percentage below 100%%; write one with its sign, such as 0.5%%", text)
}

func findingCode(text string) (string, error) {
	if entry, known := finding.Lookup(strings.ToLower(text)); known {
		return string(entry.Code), nil
	}
	var codes []string
	for _, entry := range finding.Catalogue {
		codes = append(codes, string(entry.Code))
	}
	if meant, near := words.Nearest(text, codes); near {
		return "", fmt.Errorf("no finding has the code %q; did you mean %s?", text, meant)
	}
	return "", fmt.Errorf("no finding has the code %q; copy it from the end of the finding's first line", text)
}
