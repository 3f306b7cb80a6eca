package main

import (
	"strings"
	"testing"
)

const events = `{"Action":"build-output","Output":"# broken\n"}
{"Action":"output","Package":"a","Test":"TestGood","Output":"=== RUN   TestGood\n"}
{"Action":"output","Package":"a","Test":"TestGood","Output":"    a_test.go:1: chatter\n"}
{"Action":"pass","Package":"a","Test":"TestGood"}
{"Action":"output","Package":"a","Test":"TestBond","Output":"    a_test.go:2: no QEMU\n"}
{"Action":"output","Package":"a","Test":"TestBond","Output":"--- SKIP: TestBond (0.00s)\n"}
{"Action":"skip","Package":"a","Test":"TestBond"}
{"Action":"output","Package":"a","Output":"PASS\n"}
{"Action":"output","Package":"a","Output":"ok  \ta\t1s\n"}
{"Action":"output","Package":"b","Test":"TestBad","Output":"    b_test.go:3: wrong\n"}
{"Action":"output","Package":"b","Test":"TestBad","Output":"--- FAIL: TestBad (0.00s)\n"}
{"Action":"fail","Package":"b","Test":"TestBad"}
{"Action":"output","Package":"b","Test":"TestStuck","Output":"panic: test timed out\n"}
{"Action":"output","Package":"b","Output":"FAIL\tb\t2s\n"}
{"Action":"output","Package":"c","Output":"?   \tc\t[no test files]\n"}
{"Action":"skip","Package":"c"}
not an event
`

const want = "# broken\n" +
	"ok  \ta\t1s\n" +
	"--- FAIL: TestBad (0.00s)\n    b_test.go:3: wrong\n" +
	"TestStuck did not finish:\npanic: test timed out\n" +
	"FAIL\tb\t2s\n" +
	"?   \tc\t[no test files]\n" +
	"not an event\n" +
	"\n--- SKIP: TestBond (a)\n    a_test.go:2: no QEMU\n" +
	"1 passed, 1 failed, 1 skipped\n"

func TestSummary(t *testing.T) {
	for _, skipsFail := range []bool{false, true} {
		var out strings.Builder
		s := newSummary(&out)
		if err := s.read(strings.NewReader(events)); err != nil {
			t.Fatal(err)
		}
		if err := s.conclude(skipsFail); (err != nil) != skipsFail {
			t.Errorf("conclude(%v) = %v", skipsFail, err)
		}
		if out.String() != want {
			t.Errorf("got:\n%s\nwant:\n%s", &out, want)
		}
	}
}
