// Package manual tests that the Markdown pages stay true: their links lead somewhere, their commands
// run in a lab, and the output that they show is what the programs print.
//
// Each page has a lab of its own, in which its blocks are taken in order. The words after a block's
// language, which readers do not see, say what to do with it. Any other block fails the test.
//
//	sh                Run each command, and want status 0.
//	sh exit=1         Want that status instead. exit=1,0 gives one for each command.
//	sh by=FILE        The lab cannot run these commands. FILE is the test or script that does.
//	LANGUAGE file=F   Write the block to F, which a later command of the page must read.
//	yaml pipeline     Run the scripts in this job of GitHub Actions or GitLab CI.
//	text output       The command before it printed this. "…" stands for anything.
//	text replay=NAME  The same, of a recorded run in internal/test/replay.
//	text drawing      There is nothing to run.
package manual
