package secret

import (
	"regexp"
	"strings"
	"unicode"
)

var (
	userInfo = regexp.MustCompile(`://[^/?#]*@`)
	origin   = regexp.MustCompile(`^[^/]*//[^/]*`)
	uuid     = regexp.MustCompile(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	// longWord is as long as the shortest token that is in common use.
	longWord = regexp.MustCompile(`[A-Za-z0-9]{16,}`)
)

// HideInURL keeps the scheme, host and port of a URL that parses, and the parts of its path that are
// no tokens. The names of parameters go too, since a token may stand there alone.
func HideInURL(url string) string {
	url, _, _ = strings.Cut(userInfo.ReplaceAllString(url, "://"), "#")
	parameters := ""
	if i := strings.IndexAny(url, "?;"); i >= 0 {
		url, parameters = url[:i], url[i:i+1]+mark
	}
	start := origin.FindString(url)
	segments := strings.Split(url[len(start):], "/")
	for i, segment := range segments {
		if looksGenerated(segment) {
			segments[i] = mark
		}
	}
	return start + strings.Join(segments, "/") + parameters
}

// looksGenerated reports whether a part of a path is like the key in a webhook's URL.
func looksGenerated(segment string) bool {
	for _, word := range longWord.FindAllString(segment, -1) {
		if strings.ContainsFunc(word, unicode.IsDigit) || strings.ContainsFunc(word, unicode.IsUpper) {
			return true
		}
	}
	return uuid.MatchString(segment)
}
