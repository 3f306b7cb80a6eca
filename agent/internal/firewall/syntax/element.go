package syntax

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	"github.com/probemesh/probemesh/internal/base/words"
)

// Element returns an element of a set as its program takes it, for a packet of an IP version.
func Element(version rules.Family, key rules.Operand, set *rules.Set, element *rules.Element) string {
	if element == set.CatchAll {
		return "*"
	}
	p := printer{version: version, versionAt: -1, protocolAt: -1}
	spans := p.spans(key, set, *element)
	if !set.OfIPSet {
		return words.Clean(strings.Join(spans, " . "))
	}
	var text strings.Builder
	for part := range rules.Parts(key, set.KeySize) {
		separator := ","
		if part.Operand == rules.Meta(unix.NFT_META_L4PROTO) {
			separator = ":"
		}
		text.WriteString(strings.Trim(spans[0], `"`) + separator)
		spans = spans[1:]
	}
	whole := strings.TrimSuffix(text.String(), ",")
	if concat, ok := key.(rules.Concat); ok && len(concat) == 2 && concat[0] == rules.Meta(unix.NFT_META_L4PROTO) {
		_, whole, _ = strings.Cut(whole, ":") // A bitmap of ports has no protocol.
	}
	return words.Clean(whole)
}

func (p *printer) spans(key rules.Operand, set *rules.Set, element rules.Element) (spans []string) {
	for part := range rules.Parts(key, set.KeySize) {
		end := min(part.End, part.Start+part.Operand.Size())
		spans = append(spans, p.field(part.Operand).span(element.From[part.Start:end], element.To[part.Start:end]))
	}
	return spans
}
