"""Creates a project, runs it, fixes it and passes: story.py CONSTRUCTOR, with its arguments as JSON on stdin."""

import json
import sys

import towline

assert towline.__file__.startswith(sys.prefix), "the package is not the installed one"

with getattr(towline.Sandbox, sys.argv[1])(*json.load(sys.stdin)) as s:
    s.write_file("story/calc.py", "def add(a, b):\n    return a - b\n")
    s.write_file("story/main.py", "from calc import add\n\nassert add(2, 3) == 5, 'wrong sum'\nprint('passed')\n")
    assert s.list_files("story") == ["calc.py", "main.py"]

    broken = s.run("python3 -B main.py", cwd="story")
    assert (broken.exit_code, broken.timed_out) == (1, False)
    assert "wrong sum" in broken.stderr

    [fault] = s.grep("a - b", "story")
    s.edit_file(fault.path, "a - b", "a + b")
    assert s.read_file("story/calc.py").endswith("a + b\n")
    assert s.run_code("import calc; print(calc.add(1, 1))", cwd="story").stdout == "2\n"

    with s.create_session() as shell:
        shell.run("cd story")
        print(shell.run_command("python3 -B main.py").check().stdout, end="")
