package ssh

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/each"
)

// routeOptions returns the arguments that an inventory adds for a host.
func (c *Client) routeOptions(route *listing.Route) []string {
	switch {
	case route == nil:
		return nil
	case route.Bastion == nil:
		return route.Options
	}
	return slices.Concat([]string{"-o", "ProxyCommand=" + c.proxyCommand(*route.Bastion)}, route.Options)
}

// proxyCommand goes through a bastion. ProxyJump could not offer it a key.
func (c *Client) proxyCommand(bastion listing.Login) string {
	o := c.options
	words := []string{c.program, "-a", "-x", "-o", "BatchMode=yes", "-o", "ControlMaster=no", "-o", fmt.Sprintf("ConnectTimeout=%d", o.Timeout/time.Second)}
	for _, flag := range [][2]string{{"-F", o.ConfigFile}, {"-l", cmp.Or(bastion.User, o.User)}, {"-i", bastion.KeyFile}, {"-i", o.KeyFile}} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	if bastion.Port != 0 {
		words = append(words, "-p", strconv.Itoa(int(bastion.Port)))
	}
	return strings.Join(each.Map(words, proxyWord), " ") + " -W '[%h]:%p' -- " + proxyWord(bastion.Host)
}

// proxyWord keeps a text from meaning anything to ssh, which expands "%", and to the shell that it runs.
func proxyWord(text string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "%", "%%").Replace(text) + "'"
}
