"""Builds what every cell runs: the static release binaries, and the suite as `cargo test` builds it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from workspace import ROOT

PROGRAMS = ("sandbox-load", "sectool", "self-confined", "probe")


def cargo(*arguments: str) -> dict[str, Path]:
    """The executables that a command builds, by name."""
    command = ["cargo", *arguments, "--quiet", "--locked", "--message-format=json-render-diagnostics"]
    result = subprocess.run(command, cwd=ROOT, text=True, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(f"cargo {arguments[0]} failed")
    messages = map(json.loads, result.stdout.splitlines())
    return {message["target"]["name"]: Path(message["executable"]) for message in messages if message.get("executable")}


def build() -> dict[str, Path]:
    """The path of each program, by name. SANDBOX_TEST_BIN names a directory with all but the suite."""
    if directory := os.environ.get("SANDBOX_TEST_BIN"):
        programs = {name: Path(directory, name).resolve() for name in PROGRAMS}
    else:
        programs = cargo("static", *(f"--bin={name}" for name in PROGRAMS))
    return programs | {"suite": cargo("test", "--no-run", "--test=suite")["suite"]}
