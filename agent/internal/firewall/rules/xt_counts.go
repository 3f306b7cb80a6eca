package rules

import (
	"fmt"
	"time"
)

// hashLimit reads struct xt_hashlimit_mtinfo2 and 3.
func (x xt) hashLimit() []Statement {
	const averageAt, burstAt, modeAt = 256, 264, 272
	const byPort, bySource, bySourcePort, invert, countsBytes, matchesRate = 0x02, 0x04, 0x08, 0x10, 0x20, 0x40
	name, mode := cString(x.info), x.u32(modeAt)
	over := mode&invert != 0
	limit := rateLimit(over, rateOf(x.u64(averageAt), 1_000_000), x.u64(burstAt))
	if mode&countsBytes != 0 {
		limit = rateLimit(over, "... bytes/second", 0)
	}
	plain := Limit{over, "meter " + name + " { " + limit.Text + " }"}
	if mode&(bySource|bySourcePort|countsBytes) != bySource {
		return []Statement{plain}
	}

	prefixLengthAt := 296
	if x.revision == 2 {
		prefixLengthAt = 292
	}
	count := &SourceCount{
		Statement: plain, Counter: Counter{Kind: HashLimit, Name: name}, Adds: true,
		PrefixLength: int(x.u8(prefixLengthAt)), PerPort: mode&byPort != 0,
		Threshold: tokenBucket(x.u64(burstAt), time.Duration(x.u64(averageAt))*time.Microsecond, over),
	}
	if mode&matchesRate != 0 { // It has no bucket.
		count.Threshold = &Threshold{Over: over}
	}
	return []Statement{count.orPlain()}
}

// connLimit reads struct xt_connlimit_info.
func (x xt) connLimit() []Statement {
	const invert, byDestination = 0x01, 0x02
	most, flags := x.u32(16), x.u32(20)
	if flags&byDestination != 0 {
		return []Statement{x.undecidable()}
	}
	count := &SourceCount{
		Statement: x.undecidable(), Counter: Counter{Kind: ConnLimit, Rule: x.rule}, Adds: true,
		PrefixLength: prefixLength(x.address(0)), Threshold: &Threshold{Count: most, Over: flags&invert == 0},
	}
	return []Statement{count.orPlain()}
}

// The commands of the match "recent".
const (
	recentSet    = 0x02
	recentUpdate = 0x04
	recentRemove = 0x08
)

// recent reads struct xt_recent_mtinfo and its second revision, which adds a mask.
func (x xt) recent() []Statement {
	const nameAt, nameSize, byDestinationAt, maskAt, maskSize = 10, 200, 210, 212, 16
	seconds, hits, command, inverted := x.u32(0), x.u32(4), x.u8(8), x.u8(9) != 0
	plain := x.plainRecent(seconds, hits, command, inverted)
	if x.u8(byDestinationAt) != 0 || command&recentRemove != 0 || command&recentSet != 0 && inverted {
		return []Statement{plain}
	}

	count := &SourceCount{
		Statement: plain, Counter: Counter{Kind: Recent, Name: cString(x.bytes(nameAt, nameSize))},
		PrefixLength: prefixLength(x.bytes(maskAt, maskSize)), // All of it, since both IP versions share a list.
		// An update adds when it matches, which under the threshold only an inverted one does.
		Adds: command&recentSet != 0 || command&recentUpdate != 0 && inverted,
	}
	if x.revision == 0 {
		count.PrefixLength = 8 * maskSize
	}
	if command&recentSet == 0 {
		count.Threshold = &Threshold{Count: max(1, hits), Window: time.Duration(seconds) * time.Second, Over: !inverted}
	}
	return []Statement{count.orPlain()}
}

// plainRecent limits a rate if there is a count of hits, as for "ufw limit". Without one it
// consults a list that the ruleset does not show.
func (x xt) plainRecent(seconds, hits uint32, command uint8, inverted bool) Statement {
	switch text := x.undecidable().Text; {
	case command&recentSet != 0 && !inverted:
		return Remark{text}
	case command&(recentSet|recentRemove) == 0 && hits > 1 && inverted:
		return Limit{false, fmt.Sprintf("%s (under %d hits in %ds)", text, hits, seconds)}
	case command&(recentSet|recentRemove) == 0 && hits > 1:
		return Limit{true, fmt.Sprintf("%s (%d hits in %ds)", text, hits, seconds)}
	default:
		return Undecidable{text}
	}
}
