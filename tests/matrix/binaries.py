"""Builds what every cell runs: the static release binaries, the probe and the suite."""

import json
import os
import subprocess
import sys
from pathlib import Path

from workspace import CACHE, ROOT, TARGET, output


def cargo(*arguments: str, env: dict[str, str]) -> str:
    result = subprocess.run(["cargo", *arguments], cwd=ROOT, env=os.environ | env, text=True, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(f"cargo {arguments[0]} failed")
    return result.stdout


def build() -> dict[str, Path]:
    """The path of each program, by name. SANDBOX_TEST_BIN names a directory with the product's."""
    triple = output("rustc", "--print", "host-tuple").strip()
    product = Path(os.environ.get("SANDBOX_TEST_BIN") or TARGET / triple / "release").resolve()
    if not os.environ.get("SANDBOX_TEST_BIN"):
        cargo("static", "--quiet", env={})
    programs = {name: product / name for name in ("sandbox-load", "sectool", "self-confined")}
    # Under emulation, dynamic linking and unoptimised code would cost more than the tests do.
    messages = cargo(
        *("test", "--quiet", "--no-run", "--package=sandbox-load-tests", "--test=suite"),
        *(f"--target={triple}", f"--target-dir={CACHE / 'build'}", "--message-format=json-render-diagnostics"),
        env={
            "RUSTFLAGS": "-C target-feature=+crt-static",
            "CARGO_PROFILE_DEV_OPT_LEVEL": "1",
            "CARGO_PROFILE_DEV_STRIP": "true",
        },
    )
    for message in map(json.loads, messages.splitlines()):
        if message.get("executable"):
            programs[message["target"]["name"]] = Path(message["executable"])
    return programs
