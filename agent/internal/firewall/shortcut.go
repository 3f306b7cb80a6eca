package firewall

import (
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// rulesOf returns the rules of a chain that can apply to the packet as it is, and whether those are sure to be all.
func (w *walk) rulesOf(chain *rules.Chain, p path) (list []*rules.Rule, whole bool) {
	_, field := rules.Addresses(w.packet.version())
	destination := w.network.slice(field.Offset, field.Offset+field.Length)
	if p.isRewritten() || !slices.Equal(destination.low, destination.high) {
		return chain.Rules(), true
	}
	return chain.RulesTo(destination.low), false
}

// passesBy reports whether a rule fails on a plain test of the headers before it can have any effect.
// So do nearly all in kube-proxy's list of Services, and this spares them the work of following paths.
func (w *walk) passesBy(rule *rules.Rule, arriving paths) bool {
	for _, statement := range rule.Statements {
		var operand rules.Operand
		holds := maybe
		switch s := statement.(type) {
		case rules.Compare:
			operand = s.Operand
			if value, plain := w.headerField(operand, len(s.Value)); plain {
				holds = compare(value, s.Relation, s.Value)
			}
		case rules.Range:
			operand = s.Operand
			if value, plain := w.headerField(operand, len(s.From)); plain {
				holds = value.within(s.From, s.To).invertedIf(s.Inverted)
			}
		}
		if holds == no {
			return !slices.ContainsFunc(arriving, path.isRewritten)
		}
		switch operand.(type) {
		case rules.Payload, rules.Meta:
		default:
			return false
		}
	}
	return false
}

// headerField returns an operand of some size as the packet came, if it is a field of its headers.
func (w *walk) headerField(operand rules.Operand, size int) (value bits, plain bool) {
	field, isPayload := operand.(rules.Payload)
	if !isPayload || field.Length != size {
		return value, false
	}
	header, end := w.network, field.Offset+size
	if field.Header == rules.Transport {
		header = w.transport
	} else if field.Header != rules.Network {
		return value, false
	}
	if end > header.size() {
		return value, false
	}
	return header.slice(field.Offset, end), true
}

func (p path) isRewritten() bool { return p.networkRewritten|p.transportRewritten != 0 }
