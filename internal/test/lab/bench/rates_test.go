package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// BenchmarkRates holds what --throughput measures on a shaped link against iperf3, and reports the greatest difference.
func BenchmarkRates(b *testing.B) {
	for _, megabits := range []uint64{10, 200, 1000} {
		b.Run(fmt.Sprint(megabits, "Mbit"), func(b *testing.B) {
			lab.Need(b, "iperf3")
			lab.NeedBPF(b)
			l := lab.New(b)
			l.Plain(1, 2)
			for _, n := range l.Nodes() {
				n.Port("eth0").Throttle(megabits)
			}
			ctl := l.StartMesh()
			l.Node(2).Start("iperf3", "--server")
			l.Await("iperf3 to listen", func() bool { return l.Node(2).Listening("tcp", 5201) })

			var ours, theirs, worst float64
			for b.Loop() {
				report := ctl.Report("matrix", "--port", "6443", "--network", lab.DataNetwork, "--throughput").WantPass()
				ours, theirs = float64(report.GetRates()[0].GetEgress().GetBitsPerSecond()), iperf3(b, l.Node(1), lab.Data(2))
				worst = max(worst, 100*math.Abs(ours/theirs-1))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ours/1e6, "Mbit/s")
			b.ReportMetric(theirs/1e6, "iperf3-Mbit/s")
			b.ReportMetric(worst, "%-apart")
		})
	}
}

func iperf3(b *testing.B, client *lab.Host, server string) (bitsPerSecond float64) {
	b.Helper()
	var result struct {
		End struct {
			Received struct {
				BitsPerSecond float64 `json:"bits_per_second"`
			} `json:"sum_received"`
		} `json:"end"`
	}
	if err := json.Unmarshal([]byte(client.Must("iperf3", "--json", "--time", "3", "--client", server)), &result); err != nil {
		b.Fatal(err)
	}
	return result.End.Received.BitsPerSecond
}
