"""An agent's loop whose shell tool is confined for each call. Start it with `sectool run python3 agent.py`.

The agent itself has the project's policy. Each command gets less: it reads the project, writes only to `out`, and has no network.
"""

import json
import subprocess
import sys
from pathlib import Path

import sandbox_load


def shell(command: str) -> dict[str, object]:
    """The tool's answer for the model."""
    try:
        result = sandbox_load.run(
            command, shell=True, read=".", write="out", timeout=60, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
    except (sandbox_load.Refused, subprocess.TimeoutExpired) as error:
        return {"error": str(error)}
    denials = [f"{it.operation} {it.target}: {it.reason}" for it in result.denials]
    return {"status": result.returncode, "output": result.stdout + result.stderr, "denials": denials, "warnings": result.warnings}


def ask_model(answer: dict[str, object] | None) -> str:
    """Gives the model the last answer, and returns its next command. Here the model is whoever is on standard input."""
    if answer:
        print(json.dumps(answer), flush=True)
    return sys.stdin.readline()


def main() -> None:
    Path("out").mkdir(exist_ok=True)
    answer = None
    while command := ask_model(answer):
        answer = shell(command)


if __name__ == "__main__":
    main()
