// Package diagnose draws a report's conclusions from its evidence: one finding for each fault, and
// a verdict for each path. It is a pure function, so a saved report can be diagnosed again.
//
// A cause hides its symptoms: each rule sees only the losses that those of an earlier check.Rank have
// left unclaimed.
//
// A loss that no rule claims is unexplained if its path has never worked, or if its address has lost
// more than chance would take at the limit on loss. The rest is noise. Only decide sets a verdict, a
// severity or the result, and it applies waivers last.
package diagnose
