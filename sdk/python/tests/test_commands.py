import os
import shutil
import subprocess

import pytest
import support

from towline import Sandbox


def test_a_result(sandbox, here):
    sandbox.call("fs.mkdir", path=here)
    result = sandbox.run('cat; echo "$A" >&2; touch made; exit 3', cwd=here, env={"A": "é"}, stdin=b"in\xff")
    assert (result.stdout, result.stdout_bytes, result.stderr) == ("in\ufffd", b"in\xff", "é\n")
    assert (result.exit_code, result.timed_out, result.truncated) == (3, False, False)
    assert (result.changes.state, result.changes.paths) == ("committed", (f"{here}/made",))
    with pytest.raises(subprocess.CalledProcessError, match="status 3"):
        result.check()


def test_arguments_stay_as_they_are(sandbox):
    result = sandbox.run_command(["printf", "%s|", "a b", "$HOME", "'; ls", ""])
    assert (result.stdout, result.changes.state) == ("a b|$HOME|'; ls||", None)


def test_a_timeout_is_a_result_and_leaves_the_folder_alone(local, tmp_path):
    # However slow the machine, some attempt gets as far as its output.
    attempts = (local.run("touch half; echo begun; sleep 900", timeout=0.3 * 2**n) for n in range(9))
    result = next(attempt for attempt in attempts if attempt.stdout)
    assert (result.stdout, result.timed_out, result.exit_code) == ("begun\n", True, 124)
    assert (result.changes.state, result.changes.paths, os.listdir(tmp_path)) == ("set_aside", ("half",), [])
    with pytest.raises(subprocess.TimeoutExpired):
        result.check()


def test_long_output_keeps_its_ends(sandbox):
    result = sandbox.run("seq 400000")
    assert (result.truncated, result.stdout[:2], result.stdout[-7:]) == (True, "1\n", "400000\n")


def test_held_paths_are_named(local):
    assert ".git/hooks/pre-commit" in local.write_file(".git/hooks/pre-commit", "true").held


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"command": ""}, "cmd"),
        ({"command": "echo \ud800"}, "surrogate"),
        ({"command": "true", "timeout": 0}, "timeout"),
        ({"command": "true", "timeout": float("nan")}, "timeout"),
        ({"command": "true", "env": {"A": 1}}, "string"),
    ],
)
def test_bad_arguments_are_named(sandbox, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        sandbox.run(**options)


@pytest.mark.parametrize("size", [17 << 20, 33 << 20])
def test_too_much_input_is_refused(local, size):
    with pytest.raises(OSError, match="limit"):
        local.run("cat", stdin="x" * size)


PROGRAMS = {
    "python": "import sys, mine\nprint(mine.WORD, file=sys.stderr)\nsys.exit(3)\n#",
    "node": "console.error(require('./mine.js'))\nprocess.exitCode = 3\n//",
    "go": 'package main\nimport "syscall"\nfunc main() { println("it\'s $x"); syscall.Exit(3) }\n//',
    "bash": "cat\n. ./mine.sh\nexit 3\n#",
}


@pytest.fixture
def builder(tmp_path):
    """A sandbox on tmp_path that shares the wheel's Go cache, so that Go need not compile its runtime again."""
    cache = subprocess.check_output(["go", "env", "GOCACHE"], text=True).strip()
    options = [f"--mount={cache}:/cache:rw", "--env=GOCACHE=/cache", "--env=GOFLAGS=-trimpath", "--env=CGO_ENABLED=0"]
    with support.daemon(tmp_path, *options) as daemon, Sandbox.connect(daemon.ready["pairing"]) as sandbox:
        yield sandbox


@pytest.mark.parametrize("language", PROGRAMS)
def test_run_code_leaves_no_file(builder, tmp_path, language):
    if language != "python" and not shutil.which(language):
        support.missing(language)
    project = {
        "mine.py": 'WORD = "it\'s $x"',
        "mine.js": 'module.exports = "it\'s $x"',
        "mine.sh": 'echo "it\'s \\$x" >&2',
    }
    for name, text in project.items():
        (tmp_path / name).write_text(text)
    # The comment makes the code longer than one argument may be.
    result = builder.run_code(PROGRAMS[language] + "x" * 200_000, language, timeout=None)
    assert (result.stderr, result.stdout, result.exit_code) == ("it's $x\n", "", 3)
    assert sorted(os.listdir(tmp_path)) == sorted(project)
    assert builder.run("ls /tmp").stdout.count("tmp.") == 0


def test_an_unknown_language(local):
    with pytest.raises(ValueError, match="python, node, go, bash"):
        local.run_code("", "ruby")


def test_a_session_keeps_its_state(sandbox, here):
    sandbox.write_file(here / "sub/a", "")
    with sandbox.create_session(cwd=here, env={"A": "1"}) as shell, sandbox.create_session() as other:
        shell.run("cd sub; B=2; f() { echo $A$B $(ls); }")
        assert shell.run("f").stdout == "12 a\n"
        assert other.run("f").exit_code == 127
        assert shell.run("sleep 900", timeout=0.1).timed_out
        assert other.run("exit 4").exit_code == 4
        with pytest.raises(FileNotFoundError, match="shell"):
            other.run("true")
    with pytest.raises(FileNotFoundError, match="shell"):
        shell.run("true")
