package port

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// speechNames are written in place of "tcp". The port stays a TCP port: firewalls know no other.
var speechNames = map[pb.Speech]string{pb.Speech_SPEECH_TLS: "tls", pb.Speech_SPEECH_HTTP: "http"}

// cutSpeech splits a protocol's name into that of the protocol on the wire and what is spoken over it.
func cutSpeech(name string) (string, pb.Speech) {
	for speech, known := range speechNames {
		if name == known {
			return "tcp", speech
		}
	}
	return name, pb.Speech_SPEECH_UNSPECIFIED
}

// Speaking returns p as it is written where something is spoken on it, such as 6443/tls.
func (p Port) Speaking(speech pb.Speech) Range {
	r := p.Range()
	r.Speech = speech
	return r
}

// Speaks reports whether r asks for more than a connection.
func (r Range) Speaks() bool { return r.Speech != pb.Speech_SPEECH_UNSPECIFIED }

// SpeechOn returns what the ranges ask to be spoken on p.
func SpeechOn(p Port, ranges []Range) pb.Speech {
	if i := slices.IndexFunc(ranges, func(r Range) bool { return r.Speaks() && r.Contains(p) }); i >= 0 {
		return ranges[i].Speech
	}
	return pb.Speech_SPEECH_UNSPECIFIED
}
