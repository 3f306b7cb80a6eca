package secret

import "testing"

func TestHideInURL(t *testing.T) {
	for url, want := range map[string]string{
		"https://h:6443/readyz":    "https://h:6443/readyz",
		"tcp://[2001:db8::1]:5000": "tcp://[2001:db8::1]:5000",
		"https://h/a?token=S&b=1":  "https://h/a?redacted",
		"https://h?S":              "https://h?redacted",
		"https://h/a;jsessionid=S": "https://h/a;redacted",
		"https://h/a#S?S":          "https://h/a",
		"https://u:S;@S@h/?m=S@S":  "https://h/?redacted",

		"https://h/hooks/T01/aBcDeFgHiJkLmNoPqRsTuVwX":        "https://h/hooks/T01/redacted",
		"https://h/bot12:a1b2c3d4e5f6a7b8c9/getMe?S":          "https://h/redacted/getMe?redacted",
		"https://h/ping/0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0": "https://h/ping/redacted",
		"https://h/.well-known/openid-configuration":          "https://h/.well-known/openid-configuration",
		"https://h/v1.30.2/customresourcedefinitions/":        "https://h/v1.30.2/customresourcedefinitions/",
		"https://a1b2c3d4e5f6a7b8c9.example.com/v2/":          "https://a1b2c3d4e5f6a7b8c9.example.com/v2/",
	} {
		// A saved report is hidden again when it is explained.
		if got := HideInURL(url); got != want || HideInURL(got) != want {
			t.Errorf("%s gives %s, want %s", url, got, want)
		}
	}
}

func TestHideInText(t *testing.T) {
	const key = "-----BEGIN OPENSSH PRIVATE KEY-----\nS\n-----END OPENSSH PRIVATE KEY-----"
	for text, want := range map[string]string{
		`"https://h/a?sig=S" is unknown`:    `"https://h/a?redacted" is unknown`,
		"https://u:S@S/S@h/a?S: no file":    "https://redacted@h/a?redacted: no file",
		"https://u:S#S@h/a":                 "https://redacted",
		"https://h/a?m=S@S":                 "https://redacted",
		"no mesh at root:S@h:9047":          "no mesh at redacted@h:9047",
		"opened for db_password=S by ops":   "opened for db_password=redacted by ops",
		"stat " + key + ": no such file":    "stat [a private key]: no such file",
		"stat LS0tLS1CRUdJTiBSU0E=: absent": "stat [a private key]: absent",
	} {
		if got := HideInText(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	for _, text := range []string{
		"hosts.ini:3: write [USER@]HOST[:PORT]", "core@n1: Permission denied (publickey,password).", "give --token-file=operator.token",
		`give the file that has "-----BEGIN CERTIFICATE-----" in it`, "want an https:// URL; did you mean tls://h:1?",
	} {
		if got := HideInText(text); got != text {
			t.Errorf("got  %s\nwant %s", got, text)
		}
	}
}
