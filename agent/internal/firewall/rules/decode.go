package rules

import "golang.org/x/sys/unix"

// Decode turns a dump into tables, oldest first. What it does not understand in a rule stays
// there as Undecidable, Opaque or Handoff.
func Decode(messages []Message, ipSets IPSets) []*Table {
	type tableID struct {
		family Family
		name   string
	}
	var tables []*Table
	scopes := make(map[tableID]*scope)
	for _, message := range messages {
		family, attrs := message.parts()
		id := tableID{family, attrs.text(unix.NFTA_TABLE_NAME)} // Every kind of message has it first.
		if s := scopes[id]; s != nil {
			s.add(message.Request, attrs)
		} else if message.Request == unix.NFT_MSG_GETTABLE && attrs.number(unix.NFTA_TABLE_FLAGS)&unix.NFT_TABLE_F_DORMANT == 0 {
			scopes[id] = newScope(family, id.name, ipSets)
			tables = append(tables, scopes[id].table)
		}
	}
	for _, s := range scopes {
		for _, set := range s.sets {
			set.finish()
		}
	}
	return tables
}

// scope is a table that is being decoded, and the names that its rules can refer to.
type scope struct {
	table  *Table
	chains map[string]*Chain
	sets   map[string]*setBuilder
	limits map[string]Limit
	ipSets IPSets
}

func newScope(family Family, name string, ipSets IPSets) *scope {
	return &scope{&Table{Family: family, Name: name}, make(map[string]*Chain), make(map[string]*setBuilder), make(map[string]Limit), ipSets}
}

func (s *scope) add(request int, attrs attributes) {
	switch request {
	case unix.NFT_MSG_GETCHAIN:
		chain := &Chain{Table: s.table, Name: attrs.text(unix.NFTA_CHAIN_NAME), Base: decodeBase(s.table.Family, attrs)}
		s.chains[chain.Name] = chain
		s.table.Chains = append(s.table.Chains, chain)
	case unix.NFT_MSG_GETOBJ:
		if attrs.number(unix.NFTA_OBJ_TYPE) == unix.NFT_OBJECT_LIMIT {
			s.limits[attrs.text(unix.NFTA_OBJ_NAME)] = decodeLimit(attrs.get(unix.NFTA_OBJ_DATA))
		}
	case unix.NFT_MSG_GETSET:
		s.sets[attrs.text(unix.NFTA_SET_NAME)] = newSetBuilder(attrs)
	case unix.NFT_MSG_GETSETELEM:
		if set := s.sets[attrs.text(unix.NFTA_SET_ELEM_LIST_SET)]; set != nil {
			for _, element := range attrs.get(unix.NFTA_SET_ELEM_LIST_ELEMENTS).all() {
				set.add(element, s.verdict(element.get(unix.NFTA_SET_ELEM_DATA)))
			}
		}
	case unix.NFT_MSG_GETRULE:
		if chain := s.chains[attrs.text(unix.NFTA_RULE_CHAIN)]; chain != nil {
			chain.Rules = append(chain.Rules, s.decodeRule(attrs))
		}
	}
}

func decodeBase(family Family, chain attributes) *Base {
	hook := chain.get(unix.NFTA_CHAIN_HOOK)
	if hook == nil {
		return nil
	}
	base := &Base{
		Hook:           Hook(hook.number(unix.NFTA_HOOK_HOOKNUM)),
		Priority:       int32(hook.number(unix.NFTA_HOOK_PRIORITY)),
		NAT:            chain.text(unix.NFTA_CHAIN_TYPE) == "nat",
		DropsByDefault: VerdictCode(chain.number(unix.NFTA_CHAIN_POLICY)) == Drop,
	}
	if family == Netdev { // It counts its two hooks from zero.
		base.Hook += Ingress
	}
	if family == ARP { // So does this, with input and output.
		base.Hook = Input + base.Hook*(Output-Input)
	}
	if hook.has(unix.NFTA_HOOK_DEV) {
		base.Devices = append(base.Devices, hook.text(unix.NFTA_HOOK_DEV))
	}
	for kind, device := range hook.get(nftaHookDevs).all() {
		name := cString(device)
		if kind == nftaDevicePrefix {
			name += "*"
		}
		base.Devices = append(base.Devices, name)
	}
	return base
}

// verdict reads a struct nft_data. One that holds a value and no verdict reads as Continue.
func (s *scope) verdict(data attributes) Verdict {
	verdict := data.get(unix.NFTA_DATA_VERDICT)
	if verdict == nil {
		return Verdict{Code: Continue}
	}
	return Verdict{VerdictCode(verdict.number(unix.NFTA_VERDICT_CODE)), s.chains[verdict.text(unix.NFTA_VERDICT_CHAIN)]}
}

// comment finds the comment in a rule's user data, where each item has a byte of type and one of length.
func comment(data []byte) string {
	const commentType = 0
	for len(data) >= 2 {
		end := min(len(data), 2+int(data[1]))
		if data[0] == commentType {
			return cString(data[2:end])
		}
		data = data[end:]
	}
	return ""
}
