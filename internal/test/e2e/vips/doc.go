// Package vips tests virtual IPs, VRRP and balancers, with the real programs, keepalived and haproxy in the lab.
package vips
