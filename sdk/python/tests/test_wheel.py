import json
import os
import shutil
import subprocess
import zipfile
from email.parser import BytesParser

import support


def test_the_installed_wheel_creates_runs_fixes_and_passes(way, arguments, venv, tmp_path):
    story = shutil.copy(support.PROJECT / "tests/story.py", tmp_path)
    env = {name: value for name, value in os.environ.items() if name != "TOWLINE_BINARY"}
    command = [venv / "bin/python", "-I", "-W", "error", story, way]
    done = subprocess.run(command, input=json.dumps(arguments()), capture_output=True, text=True, cwd=tmp_path, env=env)
    assert (done.stderr, done.stdout, done.returncode) == ("", "passed\n", 0)


def test_the_wheel_is_for_one_platform_and_needs_nothing(wheel):
    assert wheel.name.startswith("towline-1.2.3+4.gabc-py3-none-manylinux")
    with zipfile.ZipFile(wheel) as archive:
        info = "towline-1.2.3+4.gabc.dist-info"
        assert archive.getinfo("towline/bin/towline").external_attr >> 16 & 0o111 == 0o111
        assert "towline/py.typed" in archive.namelist()
        recipes = support.PROJECT.parents[1] / "cmd/towline-gateway/internal/runcode/recipes.txt"
        assert archive.read("towline/recipes.txt") == recipes.read_bytes()
        assert archive.read(f"{info}/licenses/LICENSE") == (support.PROJECT.parents[1] / "LICENSE").read_bytes()
        assert BytesParser().parsebytes(archive.read(f"{info}/METADATA"))["Requires-Dist"] is None


def test_the_wheel_offers_the_command(venv, tmp_path):
    env = {name: value for name, value in os.environ.items() if name not in ("TOWLINE_BINARY", "PYTHONPATH")}
    assert "v1.2.3-4-gabc" in subprocess.check_output([venv / "bin/towline", "--version"], env=env, text=True)
    command = [venv / "bin/towline", "exec", "--local", tmp_path, "--", "sh", "-c", "yes | head -1; exit 7"]
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.stdout, done.stderr, done.returncode) == ("y\n", "", 7)
