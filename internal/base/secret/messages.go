package secret

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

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

// HideInReport is for a stored report, whose conclusions may repeat its endpoints' whole URLs.
func HideInReport(report *pb.Report) {
	var urls []string
	for _, endpoint := range report.GetRequest().GetSpec().GetEndpoints() {
		if url := endpoint.GetUrl(); url != HideInURL(url) {
			urls = append(urls, url)
		}
	}
	if len(urls) == 0 {
		return
	}
	slices.SortFunc(urls, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // One may be the start of another.
	var pairs []string
	for _, url := range urls {
		pairs = append(pairs, url, HideInURL(url))
	}
	hide := strings.NewReplacer(pairs...).Replace
	hideAll := func(texts []string) {
		for i, text := range texts {
			texts[i] = hide(text)
		}
	}

	report.Request = HideInRequest(report.GetRequest())
	hideAll(report.GetNotes())
	for _, result := range report.GetEndpointResults() {
		result.Url = HideInURL(result.GetUrl())
	}
	for _, finding := range report.GetFindings() {
		finding.Message, finding.Remedy = hide(finding.GetMessage()), hide(finding.GetRemedy())
		hideAll(finding.GetEvidence())
	}
}
