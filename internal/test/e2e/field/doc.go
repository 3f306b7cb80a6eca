// Package field tests the faults and the oddities of real hosts and clouds.
package field
