"""`run` and `spawn`, as in `subprocess`."""

import subprocess
import threading
from contextlib import suppress
from typing import Any, BinaryIO

from ._command import Args, Names, Paths, Policy, prepare
from ._report import CompletedProcess, Report, timed_out


class Process(subprocess.Popen[Any]):
    """A confined command. `kill` ends all that it has started, and `wait` waits for that too."""

    def __init__(self, args: Args, **keywords: Any) -> None:
        self.report, self._reader = Report(), None
        with prepare(args, keywords) as command:
            super().__init__(command.words, **command.options)
        self.args = args
        try:
            # A loader that has stopped reading says why.
            with command.policy, suppress(BrokenPipeError):
                rest = memoryview(command.text)
                while rest:
                    rest = rest[command.policy.write(rest) :]
            while not self.report.started and (line := command.report.readline()):
                self.report._add(line)
            if not self.report.started:
                raise self.report._refusal(self.wait())
            reader = threading.Thread(target=self._follow, args=[command.report], daemon=True)
            reader.start()
            self._reader = reader
        except BaseException:
            with self, command.report:
                self.kill()
            raise

    def _follow(self, report: BinaryIO) -> None:
        with report:
            for line in report:
                self.report._add(line)

    def wait(self, timeout: float | None = None) -> int:
        # The report ends with the last process of the run.
        if self._reader:
            self._reader.join(timeout)
            if self._reader.is_alive() and timeout is not None:
                raise subprocess.TimeoutExpired(self.args, timeout)
        return super().wait(None if self._reader else timeout)


def spawn(
    args: Args,
    *,
    policy: Policy = None,
    presets: Names = (),
    read: Paths = (),
    write: Paths = (),
    execute: Paths = (),
    connect: Names = (),
    explain: bool = True,
    **keywords: Any,
) -> Process:
    """As `subprocess.Popen`. It returns once the command runs, or raises `Refused`."""
    keywords.update(policy=policy, presets=presets, read=read, write=write, execute=execute, connect=connect, explain=explain)
    return Process(args, **keywords)


def run(
    args: Args,
    *,
    policy: Policy = None,
    presets: Names = (),
    read: Paths = (),
    write: Paths = (),
    execute: Paths = (),
    connect: Names = (),
    explain: bool = True,
    input: str | bytes | None = None,
    capture_output: bool = False,
    timeout: float | None = None,
    check: bool = False,
    **keywords: Any,
) -> CompletedProcess[Any]:
    """As `subprocess.run`. When it returns or raises, no process of the command is left."""
    keywords.update(policy=policy, presets=presets, read=read, write=write, execute=execute, connect=connect, explain=explain)
    with Process(args, **pipes(input, capture_output), **keywords) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except BaseException as error:
            process.kill()
            process.wait()
            if isinstance(error, subprocess.TimeoutExpired) and timeout is not None:
                raise timed_out(args, timeout, error.stdout, error.stderr, process.report) from None
            raise
    result: CompletedProcess[Any] = CompletedProcess(args, process.returncode, stdout, stderr, process.report)
    if check:
        result.check_returncode()
    return result


def pipes(input: object, capture_output: bool) -> dict[str, Any]:
    streams = ["stdin"] * (input is not None) + ["stdout", "stderr"] * capture_output
    return dict.fromkeys(streams, subprocess.PIPE)
