"""Build hooks: compile `towline` into the wheel, and tag the wheel for its platform.

GOOS and GOARCH choose the platform, and VERSION (as from `git describe`) the version.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

REPOSITORY = Path(__file__).resolve().parents[2]
VERSION = os.environ.get("VERSION") or "dev"

# The binary is static, so one Linux wheel serves glibc and musl.
TAGS = {
    "linux/amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
    "windows/amd64": "win_amd64",
    "windows/arm64": "win_arm64",
}


def python_version(described):
    """Turn v1.2.3-4-gabc into 1.2.3+4.gabc, v1.2.3-rc.1 into 1.2.3rc1, and abc into 0.0.0+abc."""
    tagged = re.fullmatch(r"v?(\d+\.\d+\.\d+)(?:-(a|b|rc)[a-z]*\.?(\d+))?(.*)", described)
    release, stage, number, rest = tagged.groups("") if tagged else ("0.0.0", "", "", described)
    local = ".".join(re.findall(r"[A-Za-z0-9]+", rest))
    return release + stage + number + (f"+{local}" if local else "")


class Version(MetadataHookInterface):
    def update(self, metadata):
        metadata["version"] = python_version(VERSION)


class Binary(BuildHookInterface):
    def initialize(self, version, build_data):
        platform = "/".join(subprocess.check_output(["go", "env", "GOOS", "GOARCH"], text=True).split())
        if platform not in TAGS:
            raise ValueError(f"there is no wheel for {platform}; the platforms are {', '.join(TAGS)}")
        self.stage = tempfile.TemporaryDirectory()
        stamp = f"-s -w -X github.com/towline-dev/towline/internal/text/version.stamped={VERSION}"
        subprocess.run(
            ["go", "build", "-trimpath", "-ldflags", stamp, "-o", self.stage.name, "./cmd/towline"],
            cwd=REPOSITORY,
            env={**os.environ, "CGO_ENABLED": "0"},
            check=True,
        )
        [binary] = Path(self.stage.name).iterdir()
        build_data["force_include"][str(binary)] = f"towline/bin/{binary.name}"
        # The source has only a link to it, which a checkout on Windows does not follow.
        recipes = REPOSITORY / "cmd/towline-gateway/internal/runcode/recipes.txt"
        build_data["force_include"][str(recipes)] = "towline/recipes.txt"
        build_data.update(pure_python=False, tag=f"py3-none-{TAGS[platform]}")

    def finalize(self, version, build_data, artifact_path):
        self.stage.cleanup()
