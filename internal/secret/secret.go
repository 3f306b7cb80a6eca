// Package secret takes credentials out of what must be shown all the same: URLs, and quoted text.
// Where a text need not be shown, leave it out instead, since no pattern knows every secret.
package secret

import (
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const mark = "redacted"

var userInfo = regexp.MustCompile(`://[^/?#]*@`)

// HideInURL keeps the scheme, host, port and path of a URL that parses. The names of parameters go
// too, since a token may stand there alone.
func HideInURL(url string) string {
	url, _, _ = strings.Cut(userInfo.ReplaceAllString(url, "://"), "#")
	if i := strings.IndexAny(url, "?;"); i >= 0 {
		return url[:i+1] + mark
	}
	return url
}

// HideInSpec returns the copy of a spec that may be shown and stored.
func HideInSpec(spec *pb.Spec) *pb.Spec {
	return HideInRequest(&pb.Request{Spec: spec}).GetSpec()
}

// HideInRequest returns the copy of a request that may be shown and stored.
func HideInRequest(request *pb.Request) *pb.Request {
	request = proto.CloneOf(request)
	for _, endpoint := range request.GetSpec().GetEndpoints() {
		endpoint.Url = HideInURL(endpoint.GetUrl())
	}
	return request
}

// privateKey matches PEM, as it is or in base64, as a kubeconfig and many CI variables hold it.
var privateKey = regexp.MustCompile(`(?s)-----BEGIN[A-Z ]* PRIVATE KEY-----(?:.*?-----END[A-Z ]*-----|.*)|LS0tLS1CRUdJT[\w+/=\s]*`)

// HasKey reports whether a text that should name a file is a key's content instead.
func HasKey(text string) bool { return privateKey.MatchString(text) }

var patterns = []struct {
	secret *regexp.Regexp
	with   string
}{
	{privateKey, "[a private key]"},
	{regexp.MustCompile(`://\S*[?#]\S*@[^\s"']*`), "://" + mark}, // Either side of the "@" may be the secret.
	{regexp.MustCompile(`://\S*@`), "://" + mark + "@"},
	{regexp.MustCompile(`(://[^\s?#]*[?#])[^\s"']*[^\s"':;,.]`), "${1}" + mark},
	{regexp.MustCompile(`[\w.-]+:[^\s/]\S*@`), mark + "@"},
	{regexp.MustCompile(`(?i)((?:passw(?:or)?d|token|secret)=)[^\s"']+`), "${1}" + mark},
}

// HideInText is for an error or a comment, which may quote a URL, a login or a key.
func HideInText(text string) string {
	for _, pattern := range patterns {
		text = pattern.secret.ReplaceAllString(text, pattern.with)
	}
	return text
}
