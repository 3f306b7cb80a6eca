package deploy

import (
	"regexp"
	"strings"
	"testing"
)

const (
	anyText = `.*`
	boolean = `yes|no`
	mode    = `0[0-7]{3}`
	program = `\+?/\S+( .+)?`
	// The names of later capabilities are known only to a systemd that was built with later headers. RHEL 8's takes their numbers.
	capabilityList = `((CAP_NET_RAW|CAP_NET_ADMIN|CAP_NET_BIND_SERVICE|\d+) ?)*`
)

// knownTo239 is the settings that have been looked up in systemd 239, each with those of its values that were.
var knownTo239 = map[string]string{
	"Description": anyText, "Documentation": `https://\S+`, "Wants": anyText, "After": anyText, "WantedBy": anyText,

	"Type": `simple|forking|oneshot|dbus|notify|idle`, "Restart": `no|always|on-failure`, "RestartSec": `\d+`,
	"ExecStartPre": program, "ExecStart": program, "ExecReload": program, "EnvironmentFile": `-?/\S+`,
	"RuntimeDirectory": `[a-z-]+`, "RuntimeDirectoryMode": mode, "StateDirectory": `[a-z-]+`, "StateDirectoryMode": mode, "UMask": mode,

	"AmbientCapabilities": capabilityList, "CapabilityBoundingSet": capabilityList,
	"RestrictAddressFamilies": `(AF_(INET|INET6|NETLINK|PACKET|UNIX) ?)+`,
	"SystemCallFilter":        `~?((@system-service|@privileged|@resources|sched_setattr|adjtimex|clock_adjtime|bpf|capset) ?)+`,
	"SystemCallArchitectures": `native`, "SystemCallErrorNumber": `EPERM`,

	"DynamicUser": boolean, "LockPersonality": boolean, "MemoryDenyWriteExecute": boolean, "NoNewPrivileges": boolean,
	"PrivateDevices": boolean, "PrivateUsers": boolean, "ProtectControlGroups": boolean, "ProtectHome": boolean,
	"ProtectKernelModules": boolean, "ProtectKernelTunables": boolean, "ProtectSystem": `yes|no|full|strict`,
	"RestrictNamespaces": boolean, "RestrictRealtime": boolean,
}

// laterExpansion is a specifier or a variable other than $MAINPID. Several came after 239, which leaves such a variable empty.
var laterExpansion = regexp.MustCompile(`%|\$`)

func takenBy239(line string) bool {
	key, value, _ := strings.Cut(line, "=")
	values, known := knownTo239[key]
	return known && regexp.MustCompile(`^(`+values+`)$`).MatchString(value) &&
		!laterExpansion.MatchString(strings.ReplaceAll(value, "$MAINPID", ""))
}

func TestUnitsKeepToSystemd239(t *testing.T) {
	for _, unit := range []string{agentUnit, serverUnit} {
		for _, line := range regexp.MustCompile(`(?m)^[^#\[\n].*`).FindAllString(read(t, deployFolder, "systemd", unit), -1) {
			if !takenBy239(line) {
				t.Errorf("%s has %q; if systemd 239 takes that, add it to knownTo239", unit, line)
			}
		}
	}
	for _, later := range []string{
		"Type=exec", "LoadCredential=token:/etc/token", "ProtectProc=invisible", "AmbientCapabilities=CAP_NET_RAW CAP_BPF",
		"ExecStart=/bin/server ${STATE_DIRECTORY}", "ExecStart=/bin/server %d/token", "SystemCallFilter=@sandbox",
	} {
		if takenBy239(later) {
			t.Errorf("%q was let through", later)
		}
	}
}
