"""Compiles the guard when a wheel is built, editable ones included."""

import sys
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GuardHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if sys.platform != "linux":
            return
        sys.path.insert(0, str(Path(self.root, "src")))
        from clinic.guard import LIBRARY
        from clinic.guard.build import compile_guard

        compile_guard(LIBRARY)
        build_data["artifacts"].append(f"src/clinic/guard/{LIBRARY.name}")
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
