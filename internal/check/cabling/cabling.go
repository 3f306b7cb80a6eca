// Package cabling finds cables that lead to the wrong place: an interface on another segment than
// its address, and a bond with all its slaves on one switch. It also adds what LLDP has told to the
// findings of other checks.
package cabling

import "github.com/probemesh/probemesh/internal/check"

// Check has a few hosts of each subnet broadcast, and sees which cards hear them.
var Check = check.Check{
	Plan: plan,
	Rules: []check.Rule{
		{Rank: check.HostSetup, Find: misplacedInterfaces},
		{Rank: check.Health, Find: bondsOnOneSwitch},
		{Rank: check.Remarks, Find: switchPorts},
	},
}
