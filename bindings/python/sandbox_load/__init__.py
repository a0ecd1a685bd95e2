"""Runs a command inside limits that the kernel enforces. `sandbox_load.aio` is the same for asyncio."""

from ._command import LOADER
from ._report import CompletedProcess, Denial, Refused, Report
from ._sync import Process, run, spawn

__all__ = ["LOADER", "CompletedProcess", "Denial", "Process", "Refused", "Report", "run", "spawn"]
