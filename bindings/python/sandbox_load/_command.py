"""The loader's command line for one call."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

LOADER = Path(__file__).absolute().with_name("sandbox-load")

Word = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Args = Word | Sequence[Word]
Paths = Word | Iterable[Word]
Names = str | Iterable[str]
Policy = Mapping[str, object] | Word | None

_OPTIONS = {"presets": "--preset", "read": "--read", "write": "--write", "execute": "--execute", "connect": "--connect"}


@dataclass
class Command:
    """What to start, and this process's ends of two pipes."""

    words: list[str]
    options: dict[str, Any]
    report: BinaryIO
    policy: BinaryIO
    text: bytes


def _words(value: Word | Iterable[Word]) -> list[str]:
    return [os.fsdecode(word) for word in ([value] if isinstance(value, (str, bytes, os.PathLike)) else value)]


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a policy holds no {type(value).__name__}; `read`, `write` and `execute` take paths literally")


def _pipe() -> list[int]:
    """Its ends are above the standard streams, even in a daemon that has closed those."""
    with ExitStack() as first, ExitStack() as moved:
        ends = list(os.pipe())
        for end in ends:
            first.callback(os.close, end)
        for index, end in enumerate(ends):
            ends[index] = fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3)
            moved.callback(os.close, ends[index])
        moved.pop_all()
    return ends


@contextmanager
def prepare(args: Args, keywords: Mapping[str, Any]) -> Iterator[Command]:
    """The loader is started inside the `with`. After it, the caller owns the ends of the pipes."""
    options = dict(keywords)
    if options.get("executable") is not None:
        raise TypeError("`executable` is not supported: name the program in `args`")
    program = (["/bin/sh", "-c"] if options.pop("shell", False) else []) + _words(args)
    policy, kept = options.pop("policy", None), tuple(options.pop("pass_fds", ()))
    policy = {} if policy is None else policy
    flags = [f"{flag}={word}" for name, flag in _OPTIONS.items() for word in _words(options.pop(name, ()))]
    flags += ["--explain"] * bool(options.pop("explain", True)) + [f"--keep-fd={fd}" for fd in kept]
    text = json.dumps(policy, default=_plain).encode() if isinstance(policy, Mapping) else b""
    with ExitStack() as loaders, ExitStack() as own:
        reader, report = _pipe()
        loaders.callback(os.close, report)
        report_end = own.enter_context(open(reader, "rb"))
        source, writer = _pipe()
        loaders.callback(os.close, source)
        policy_end = own.enter_context(open(writer, "wb", buffering=0))
        path = f"/dev/fd/{source}" if isinstance(policy, Mapping) else os.fsdecode(os.path.abspath(policy))
        words = [str(LOADER), f"--report-fd={report}", f"--policy={path}", *flags, "--", *program]
        yield Command(words, options | {"pass_fds": (*kept, report, source)}, report_end, policy_end, text)
        own.pop_all()
