"""Gives Hatchling the version from version.h, and the package as Bazel lays it out."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface


class Version(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        header = Path(self.root, "src/include/streampool/version.h").read_text()
        numbers = re.findall(r"#define STREAMPOOL_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", header)
        metadata["version"] = ".".join(numbers)


class Build(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            sys.exit("streampool runs on Linux only")
        site = os.environ.get("STREAMPOOL_BUILT_SITE") or self._build()
        build_data["force_include"][str(Path(site, "streampool"))] = "streampool"
        build_data["pure_python"] = False
        # As toolchain/python/limited_api.h decides.
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            build_data["infer_tag"] = True
        else:
            build_data["tag"] = "cp310-abi3-" + sysconfig.get_platform().replace("-", "_")

    def _build(self) -> Path:
        self._scratch = tempfile.TemporaryDirectory()  # It goes when this process ends.
        script = Path(self.root, "toolchain/python/build_for_pip.sh")
        # So that `python3 -m pip`, which fetches cuda.h, is the one that the build asked for.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        build = subprocess.run([script, self._scratch.name], env={**os.environ, "PATH": path})
        if build.returncode != 0:
            sys.exit(build.returncode)
        return Path(self._scratch.name, "site")
