package rules

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// periods are the units of a rate, shortest first.
var periods = []struct {
	seconds uint64
	name    string
}{{1, "second"}, {60, "minute"}, {3600, "hour"}, {86400, "day"}, {604800, "week"}}

func rateLimit(over bool, rate string, burst uint64) Limit {
	const defaultBurst = 5
	text := "limit rate "
	if over {
		text += "over "
	}
	text += rate
	if burst != 0 && burst != defaultBurst {
		text += fmt.Sprintf(" burst %d packets", burst)
	}
	return Limit{over, text}
}

func decodeLimit(a attributes) Limit {
	amount, burst := fmt.Sprint(a.wide(unix.NFTA_LIMIT_RATE)), a.wide(unix.NFTA_LIMIT_BURST)
	if a.number(unix.NFTA_LIMIT_TYPE) == unix.NFT_LIMIT_PKT_BYTES {
		amount, burst = amount+" bytes", 0
	}
	unit := fmt.Sprintf("%ds", a.wide(unix.NFTA_LIMIT_UNIT))
	for _, period := range periods {
		if period.seconds == a.wide(unix.NFTA_LIMIT_UNIT) {
			unit = period.name
		}
	}
	return rateLimit(a.number(unix.NFTA_LIMIT_FLAGS)&unix.NFT_LIMIT_F_INV != 0, amount+"/"+unit, burst)
}

// rateOf turns iptables' form of a rate, the ticks between two packets, back into what was typed.
func rateOf(ticks, ticksPerSecond uint64) string {
	ticks = max(1, ticks)
	for _, period := range periods {
		// The ticks were rounded down, so the unit that was typed leaves less than one over for each packet.
		if whole := ticksPerSecond * period.seconds; whole%ticks < whole/ticks {
			return fmt.Sprintf("%d/%s", whole/ticks, period.name)
		}
	}
	return fmt.Sprintf("1/%ds", ticks/ticksPerSecond)
}

// dynamicSet reads "add @set { ... }" and meters, which match as the expressions inside them do.
func (d *decompiler) dynamicSet(a attributes) Statement {
	inner := conditions(a, unix.NFTA_DYNSET_EXPR, nftaDynsetExpressions)
	if set := d.set(a.text(unix.NFTA_DYNSET_SET_NAME)); set != nil && len(inner) == 0 {
		inner = set.conditions
	}
	return d.countedInSet(plainDynamicSet(a, inner), a, inner)
}

func plainDynamicSet(a attributes, inner []attributes) Statement {
	text := "update @" + a.text(unix.NFTA_DYNSET_SET_NAME)
	if a.number(unix.NFTA_DYNSET_OP) == unix.NFT_DYNSET_OP_ADD {
		text = "add @" + a.text(unix.NFTA_DYNSET_SET_NAME)
	}
	switch {
	case a.number(unix.NFTA_DYNSET_FLAGS)&unix.NFT_DYNSET_F_INV != 0:
		return Undecidable{text}
	case len(inner) == 0:
		return Remark{text}
	case len(inner) == 1 && inner[0].text(unix.NFTA_EXPR_NAME) == "limit":
		limit := decodeLimit(inner[0].get(unix.NFTA_EXPR_DATA))
		return Limit{limit.Over, text + " { " + limit.Text + " }"}
	default:
		return Undecidable{text + " { " + inner[0].text(unix.NFTA_EXPR_NAME) + " }"}
	}
}

// object reads a reference to a named limit, quota, counter or the like.
func (d *decompiler) object(a attributes) Statement {
	if a.has(unix.NFTA_OBJREF_SET_NAME) {
		return Undecidable{"object map @" + a.text(unix.NFTA_OBJREF_SET_NAME)}
	}
	name := a.text(unix.NFTA_OBJREF_IMM_NAME)
	quoted := `"` + name + `"`
	switch a.number(unix.NFTA_OBJREF_IMM_TYPE) {
	case unix.NFT_OBJECT_LIMIT:
		return Limit{d.limits[name].Over, "limit name " + quoted}
	case unix.NFT_OBJECT_COUNTER:
		return Remark{"counter name " + quoted}
	case unix.NFT_OBJECT_CT_HELPER:
		return Remark{"ct helper set " + quoted}
	case unix.NFT_OBJECT_CT_TIMEOUT, unix.NFT_OBJECT_CT_EXPECT, unix.NFT_OBJECT_SECMARK:
		return Remark{"object " + quoted}
	case unix.NFT_OBJECT_SYNPROXY:
		return Handoff{"synproxy name " + quoted}
	case unix.NFT_OBJECT_QUOTA:
		return Undecidable{"quota name " + quoted}
	default:
		return Undecidable{"object " + quoted}
	}
}
