// Package trust tests, on the real programs, whom they refuse, that they keep their tokens secret
// and can change them, and that they keep serving whatever is sent to their ports.
package trust
