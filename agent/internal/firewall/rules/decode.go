package rules

import "golang.org/x/sys/unix"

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
	return Verdict{VerdictCode(verdict.number(unix.NFTA_VERDICT_CODE)), s.chain(verdict.text(unix.NFTA_VERDICT_CHAIN))}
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
