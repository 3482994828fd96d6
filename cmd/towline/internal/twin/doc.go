// Package twin tests that real work gives the same result through Towline as in a plain folder.
//
// Each file in testdata/scenarios is a txtar archive: a script, then the folder's first files. A file whose name
// starts with "~/" goes in the owner's home, beside those of testdata/home.txtar, and one that starts with "#!" is
// executable. The script runs twice at the same path, as an ordinary user. The first time, the agent is the owner's
// own shell. The second time, it goes through the built towline. Every step must succeed and print the same both
// times. Files and git state must agree before each of the owner's commands and at the end, and the agent must find
// none of the secrets that lie in the folder and the home.
//
// A step is a line, with the indented lines after it. Commands run in bash with -e and pipefail, from the top of
// the folder. They should print nothing that varies, such as a duration.
//
//	owner COMMAND            the owner runs it
//	up [OPTION...]           the owner shares the folder; the shell expands the options
//	agent COMMAND            the agent runs it
//	write PATH TEXT          the agent's file operations; write adds a line break
//	edit PATH OLD NEW
//	rename PATH TO
//	remove PATH
//	start COMMAND            the agent starts a background process, whose output goes to the file $LOG
//	await COMMAND            the agent repeats it until it succeeds
//	watched PATH...          waits until a process that the agent can see has an inotify watch on each
//	stopped COMMAND          the agent runs it and then times out; in a plain folder, nothing happens
//	towline ARGS => COMMAND  the owner runs towline; in a plain folder, the command, which may be left out
//
// These lines set up the whole scenario:
//
//	path DIR                 goes first on the owner's PATH; $HOME is expanded
//	env NAME=VALUE           is added to the owner's environment; $HOME is expanded
//	varies REGEXP            files whose paths match differ between any two runs, so only their presence counts
//	ignore REGEXP            not even that
//	docker                   the scenario runs on Docker as well as on bwrap
//
// To run one scenario, or those of another directory:
//
//	go test ./cmd/towline/internal/twin -run TestTwins/bwrap/npm
//	TWIN_SCENARIOS=/some/dir TWIN_PATIENCE=10s go test ./cmd/towline/internal/twin
package twin
