"""Runs a command inside limits that the kernel enforces. `sandbox_load.aio` is the same for asyncio."""

from ._command import LOADER
from ._report import (
    CalledProcessError,
    CompletedProcess,
    Denial,
    Refused,
    Report,
    TimeoutExpired,
)
from ._sync import Process, run, spawn

__all__ = ["LOADER", "CalledProcessError", "CompletedProcess", "Denial", "Process", "Refused", "Report", "TimeoutExpired", "run", "spawn"]
