"""Runs the suite on this kernel."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import selection
from cells import USERS, Cell
from workspace import as_root

# OpenSSH needs an account. Every Debian has this one, and unlike `nobody` it does not stand for unmapped ids.
ACCOUNT = pwd.getpwnam("games")


def become(user: str) -> list[str]:
    if user == "root":
        return as_root()
    return ["setpriv", f"--reuid={ACCOUNT.pw_uid}", f"--regid={ACCOUNT.pw_gid}", "--clear-groups"] if os.geteuid() == 0 else []


def run(cell: Cell, programs: dict[str, Path], tests: list[str], out: Path) -> None:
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
                os.chown(results, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
            places = {"PATH": os.defpath, "SANDBOX_TEST_BIN": name, "SANDBOX_TEST_RESULTS": str(results)}
            with open(out / f"{user}.log", "w") as log:
                command = [*become(user), *scene, f"{stage}/suite", "--exact", *selection.possible(tests, cell, user)]
                environment = cell.environment(user) | places
                subprocess.run(command, cwd="/", env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            shutil.copy(results, out)
