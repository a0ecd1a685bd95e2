"""`run` and `spawn` for asyncio."""

import asyncio
from contextlib import suppress
from typing import Any

from ._command import Args, Command, Names, Paths, Policy, prepare
from ._report import CompletedProcess, Report, timed_out
from ._sync import pipes

__all__ = ["Process", "run", "spawn"]

_LONGEST_LINE = 1 << 24


class Process:
    """As `asyncio.subprocess.Process`. `kill` ends all that the command has started, and `wait` waits for that too."""

    def __init__(self, loader: asyncio.subprocess.Process, command: Command) -> None:
        self.pid, self.stdin, self.stdout, self.stderr = loader.pid, loader.stdin, loader.stdout, loader.stderr
        self.send_signal, self.terminate, self.kill = loader.send_signal, loader.terminate, loader.kill
        self.report, self._loader, self._settled = Report(), loader, asyncio.Event()
        self._reader = asyncio.ensure_future(self._follow(command))

    @property
    def returncode(self) -> int | None:
        return self._loader.returncode

    async def _follow(self, command: Command) -> None:
        loop, lines = asyncio.get_running_loop(), asyncio.StreamReader(_LONGEST_LINE)
        try:
            policy, _ = await loop.connect_write_pipe(asyncio.Protocol, command.policy)
            policy.write(command.text)
            policy.close()
            report, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), command.report)
            try:
                async for line in lines:
                    self.report._add(line)
                    if self.report.started:
                        self._settled.set()
            finally:
                report.close()
        finally:
            self._settled.set()

    async def wait(self) -> int:
        # The report ends with the last process of the run.
        await asyncio.shield(self._reader)
        return await self._loader.wait()

    async def communicate(self, input: bytes | None = None) -> tuple[bytes, bytes]:
        streams = await self._loader.communicate(input or b"" if self.stdin else None)
        await self.wait()
        return streams

    async def _end(self) -> None:
        with suppress(ProcessLookupError):
            self.kill()
        if self.stdin:
            self.stdin.close()
        await self._loader.communicate()
        await self.wait()


async def spawn(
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
    """As `asyncio.create_subprocess_exec`. It returns once the command runs, or raises `Refused`."""
    keywords.update(policy=policy, presets=presets, read=read, write=write, execute=execute, connect=connect, explain=explain)
    with prepare(args, keywords) as command:
        loader = await asyncio.create_subprocess_exec(*command.words, **command.options)
    process = Process(loader, command)
    try:
        await process._settled.wait()
        if not process.report.started:
            raise process.report._refusal(await process.wait())
    except BaseException:
        await process._end()
        raise
    return process


async def run(
    args: Args,
    *,
    policy: Policy = None,
    presets: Names = (),
    read: Paths = (),
    write: Paths = (),
    execute: Paths = (),
    connect: Names = (),
    explain: bool = True,
    input: bytes | None = None,
    capture_output: bool = False,
    timeout: float | None = None,
    check: bool = False,
    **keywords: Any,
) -> CompletedProcess[bytes]:
    """As `sandbox_load.run`, in bytes. After a timeout or a cancellation, no process of the command is left."""
    keywords.update(policy=policy, presets=presets, read=read, write=write, execute=execute, connect=connect, explain=explain)
    process = await spawn(args, **pipes(input, capture_output), **keywords)
    talk = asyncio.ensure_future(process.communicate(input))
    try:
        is_done, _ = await asyncio.wait([talk], timeout=timeout)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
        try:
            stdout, stderr = await talk
        finally:
            await process.wait()
    if not is_done and timeout is not None:
        raise timed_out(args, timeout, stdout, stderr, process.report)
    result: CompletedProcess[bytes] = CompletedProcess(args, await process.wait(), stdout, stderr, process.report)
    if check:
        result.check_returncode()
    return result
