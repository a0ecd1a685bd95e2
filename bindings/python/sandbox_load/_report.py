"""What the loader says on `--report-fd`."""

import json
import subprocess
from dataclasses import dataclass, field
from typing import Any, TypeVar

Text = TypeVar("Text")


class Refused(subprocess.SubprocessError):
    """The command was not started. `status` is 127 if it was not found, 126 if it cannot run, and otherwise 125."""

    def __init__(self, cause: str, status: int) -> None:
        super().__init__(cause, status)
        self.cause, self.status = cause, status

    def __str__(self) -> str:
        return self.cause


@dataclass(frozen=True)
class Denial:
    """An access that the policy does not allow. `add` is the line that would, and `credential` warns against that."""

    program: str | None
    operation: str
    target: str
    reason: str
    add: str | None
    credential: bool


@dataclass
class Report:
    """It grows while the command runs. `error` says why the loader has ended the command, if it has."""

    denials: list[Denial] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    started: bool = False
    _causes: list[str] = field(default_factory=list, repr=False)

    def _add(self, line: bytes) -> None:
        # A loader that is killed may leave half a line.
        event: dict[str, Any] = json.loads(line) if line.endswith(b"\n") else {}
        match event.get("event"):
            case "start":
                self.started = True
            case "denial":
                self.denials.append(Denial(**{name: event[name] for name in Denial.__annotations__}))
            case "warning":
                self.warnings.append(event["message"])
            case "refusal":
                self._causes.append(event["message"])
            case "exit":
                self.error = event["error"]

    def _refusal(self, status: int) -> Refused:
        return Refused("\n".join(self._causes) or f"the loader ended with status {status} before the command started", status)


class TimeoutExpired(subprocess.TimeoutExpired):
    """With the `report` so far."""

    report: Report


class CalledProcessError(subprocess.CalledProcessError):
    """With the command's `report`."""

    report: Report


def timed_out(args: Any, timeout: float, stdout: Any, stderr: Any, report: Report) -> TimeoutExpired:
    error = TimeoutExpired(args, timeout, stdout, stderr)
    error.report = report
    return error


class CompletedProcess(subprocess.CompletedProcess[Text]):
    """With the fields of its `Report`."""

    def __init__(self, args: Any, returncode: int, stdout: Any, stderr: Any, report: Report) -> None:
        super().__init__(args, returncode, stdout, stderr)
        self.denials, self.warnings, self.error = report.denials, report.warnings, report.error
        self._report = report

    def check_returncode(self) -> None:
        if self.returncode:
            error = CalledProcessError(self.returncode, self.args, self.stdout, self.stderr)  # type: ignore[arg-type]
            error.report = self._report
            raise error
