package tools

var definitions = []definition{
	define(Tool{Name: "read_file", ReadOnly: true, Description: "Read a file in the workspace. Text comes with line numbers, which are not part of the file; " +
		"a long file comes a page at a time. PNG, JPEG, GIF and WebP files come as images."}, (*run).readFile),
	define(Tool{Name: "read_files", ReadOnly: true, Description: "Read several text files at once, which is faster than one by one. " +
		"They share the space of one result, so long files are cut; continue those with read_file."}, (*run).readFiles),
	define(Tool{Name: "write_file", Description: "Create a file or replace all of one, as UTF-8, making any missing directories. " +
		"To change part of an existing file use edit_file, which keeps its encoding and line endings."}, (*run).writeFile),
	define(Tool{Name: "edit_file", Description: "Replace exact text in a file. The old text must occur exactly once, unless all is set: " +
		"copy it from read_file with its indentation and without line numbers, and add neighbouring lines to make it unique."}, (*run).editFile),
	define(Tool{Name: "list_dir", ReadOnly: true, Description: "List a directory, or a tree with depth, with sizes. " +
		"Files that the owner has not made writable are marked. A tree leaves out what is in .git and node_modules."}, (*run).listDir),
	define(Tool{Name: "glob", ReadOnly: true, Description: "Find files by name, such as **/*.go or src/**/test_*.py. " +
		"Files that git ignores are skipped."}, (*run).glob),
	define(Tool{Name: "grep", ReadOnly: true, Description: "Search file contents with a regular expression, giving path:line:text for each match. " +
		"Binary files and those that git ignores are skipped. Prefer this to running grep or rg."}, (*run).grep),

	define(Tool{Name: "shell_exec", RunsCode: true, Description: "Run a bash command in a Linux sandbox on the workspace, and get its output and exit code. " +
		"It starts in the workspace's root, and keeps no directory or variables from earlier calls unless you name a shell from shell_open. " +
		"It cannot ask questions, and has only the network that the owner allows. " +
		"For a server or anything else that keeps running, use process_start."}, (*run).shellExec),
	define(Tool{Name: "shell_open", RunsCode: true, Description: "Open a shell that keeps its directory, variables and activated environments between commands. " +
		"Pass the name that it returns as shell to shell_exec. It closes by itself when left idle."}, (*run).shellOpen),

	define(Tool{Name: "process_start", RunsCode: true, Description: "Start a command that keeps running, such as a server or a watcher. " +
		"Returns its name and first output at once. Other commands can reach its ports on localhost."}, (*run).processStart),
	define(Tool{Name: "process_read", ReadOnly: true, Description: "Read a background process's output and see whether it has ended, " +
		"or fetch output that shell_exec had to cut."}, (*run).processRead),
	define(Tool{Name: "process_write", RunsCode: true, Description: "Send text to a background process's input."}, (*run).processWrite),
	define(Tool{Name: "process_stop", Description: "Stop a background process by sending it a signal."}, (*run).processStop),
	define(Tool{Name: "process_list", ReadOnly: true, Description: "List the background processes, running and ended."}, (*run).processList),

	define(Tool{Name: "changes_list", ReadOnly: true, Description: "List your changes that have not reached the owner's folder, and the recent commits that have. " +
		"A commit here is one step's file changes, and has nothing to do with git."}, (*run).changesList),
	define(Tool{Name: "changes_diff", ReadOnly: true, Description: "Show a commit from changes_list as a unified diff, " +
		"or without one the changes that wait for the owner."}, (*run).changesDiff),
	define(Tool{Name: "changes_undo", Description: "Take back the file changes of a commit from changes_list, by default the latest, " +
		"whether a tool or a command made them. It stops rather than lose an edit made since."}, (*run).changesUndo),
}
