package diagnose

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func (c *cause) suspects() (messages []*pb.Suspect) {
	for _, part := range c.parts {
		for _, s := range part.Suspects {
			message := &pb.Suspect{
				After: s.After.String(), Hop: uint32(s.Hop), FailingFlows: uint32(s.FailingFlows), PassingFlows: uint32(s.PassingFlows),
				Sent: uint32(s.Sent), Lost: uint32(s.Lost), SilentNext: s.SilentNext, Last: s.Last, Refuses: s.Refuses,
			}
			if s.Next.IsValid() {
				message.Next = s.Next.String()
			}
			messages = append(messages, message)
		}
	}
	return messages
}
