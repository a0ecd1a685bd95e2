"""Tags the wheel for the machine of the loader that bindings/build has put into the package."""

import platform
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin import interface  # type: ignore[import-not-found]


class Hook(interface.BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not Path(self.root, "sandbox_load/sandbox-load").is_file():
            raise RuntimeError("this package needs the loader; build it with bindings/build")
        machine = platform.machine()
        # The loader is static, so it suits any C library.
        build_data.update(pure_python=False, tag=f"py3-none-manylinux_2_17_{machine}.musllinux_1_1_{machine}")
