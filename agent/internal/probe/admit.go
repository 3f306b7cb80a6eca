package probe

import "context"

// Admit runs use, which opens one socket at a time, when the pace and the host's sockets allow.
// If ctx ends first, it does not.
func (s Sender) Admit(ctx context.Context, use func()) {
	if s.Pace.Await(ctx) && s.Sockets.Acquire(ctx, 1) == nil {
		defer s.Sockets.Release(1)
		use()
	}
}
