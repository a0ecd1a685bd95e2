"""Runs the suite on this kernel."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from cells import USER_ID, USERS, Cell
from workspace import as_root


def become(user: str) -> list[str]:
    if user == "root":
        return as_root()
    return ["setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups"] if os.geteuid() == 0 else []


def run(cell: Cell, programs: dict[str, Path], filters: list[str], out: Path) -> None:
    # The checkout may lie where the ordinary user cannot go.
    with tempfile.TemporaryDirectory(prefix="matrix.", dir="/var/tmp") as name:
        stage = Path(name)
        stage.chmod(0o755)
        for program, path in programs.items():
            shutil.copy(path, stage / program)
        scene = [] if cell.scene == "plain" else [f"{stage}/probe", "--after", cell.scene]
        for user in USERS:
            results = stage / f"{user}.results"
            results.touch()
            if user != "root" and os.geteuid() == 0:
                os.chown(results, USER_ID, USER_ID)
            places = {"PATH": os.defpath, "SANDBOX_TEST_BIN": name, "SANDBOX_TEST_RESULTS": str(results)}
            with open(out / f"{user}.log", "w") as log:
                command = [*become(user), *scene, f"{stage}/suite", *filters]
                environment = cell.environment(user) | places
                subprocess.run(command, cwd="/", env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            shutil.copy(results, out)
