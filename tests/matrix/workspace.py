"""Where things are, and how commands are run."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
TARGET = (ROOT / os.environ.get("CARGO_TARGET_DIR", "target")).resolve()
CACHE = TARGET / "matrix"


def output(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> str:
    """Runs a command that must succeed."""
    system_path = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    result = subprocess.run(command, cwd=cwd, env=os.environ | system_path | (env or {}), text=True, capture_output=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def cached(name: str, inputs: str, make: Callable[[Path], object]) -> Path:
    """A directory that `make` fills, anew whenever `inputs` differ from last time's."""
    directory, stamp = CACHE / name, CACHE / f"{name}.inputs"
    digest = hashlib.sha256(inputs.encode()).hexdigest()
    if not (directory.exists() and stamp.exists() and stamp.read_text() == digest):
        print(f"preparing {name}", flush=True)
        stamp.unlink(missing_ok=True)
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        make(directory)
        stamp.write_text(digest)
    return directory


def as_root() -> list[str]:
    """A prefix under which a command is root: the real one, or that of a user namespace."""
    return [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
