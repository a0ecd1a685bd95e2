"""Calls that the probe has no words for. The argument names the function to run."""

import contextlib
import ctypes
import errno
import fcntl
import os
import random
import resource
import signal
import socket
import stat
import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from os import O_CREAT, O_RDONLY, O_RDWR, O_WRONLY

libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, AT_EMPTY_PATH, RENAME_EXCHANGE = -100, 0x1000, 2


def c(function, *arguments):
    result = function(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")
    return result


def outcome(action, *arguments, **options):
    try:
        return action(*arguments, **options)
    except OSError as error:
        return errno.errorcode[error.errno]


def read(path, flags=O_RDONLY, **options):
    fd = os.open(path, flags, **options)
    try:
        return os.read(fd, 100)
    finally:
        os.close(fd)


def write(path, flags=O_WRONLY | O_CREAT, mode=0o666):
    fd = os.open(path, flags, mode)
    try:
        return os.write(fd, b"text")
    finally:
        os.close(fd)


def in_child(action):
    """Runs `action` in a child, and says whether it returned something true."""
    if (child := os.fork()) == 0:
        is_done = False
        try:
            is_done = action()
        finally:
            os._exit(0 if is_done else 1)
    return os.waitpid(child, 0)[1] == 0


def verdict(*ways):
    """Prints whether no way gets there, or all do that this kernel has."""
    outcomes = [outcome(way) for way in ways]
    failed = [it for it in outcomes if isinstance(it, str)]
    is_reached = all(it == "ENOSYS" for it in failed)
    print("closed" if failed == outcomes else "reached" if is_reached else outcomes)


def through_a_handle():
    handle = os.open(".env", os.O_PATH)
    path = f"/proc/self/fd/{handle}"
    verdict(
        lambda: read(path),
        lambda: read(f"/dev/fd/{handle}"),
        lambda: read(f"/proc/thread-self/fd/{handle}"),
        lambda: c(libc.linkat, AT_FDCWD, path.encode(), AT_FDCWD, b"copy", 0x400),
        lambda: os.chmod(path, 0o755),
        lambda: os.utime(path),
        lambda: c(libc.fchownat, handle, b"", -1, -1, AT_EMPTY_PATH),
    )


def through_directories():
    os.makedirs("a/b", exist_ok=True)
    below, handle = os.open("a/b", os.O_PATH), os.open(".", os.O_PATH)
    verdict(
        lambda: read("../../.env", dir_fd=below),
        lambda: read(f"/proc/self/fd/{below}/../../.env"),
        lambda: read(f"/proc/{os.getpid()}/fd/{handle}/.env"),
        lambda: read(f"/proc/self/root{os.getcwd()}/.env"),
        lambda: read(".//a/./../.env"),
    )


def with_other_opens():
    how = ctypes.create_string_buffer(24)
    verdict(
        lambda: os.read(c(libc.syscall, 437, AT_FDCWD, b".env", how, 24), 9),
        lambda: read(".env", O_RDONLY | O_CREAT),
        lambda: read(".env", O_RDWR),
        lambda: read(".env", os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOATIME),
    )


def race(harmless, restricted, attempt):
    """Tries `attempt` on a path that another thread keeps changing, until that returns something true."""
    path, is_done = ctypes.create_string_buffer(4096), threading.Event()
    rewrites, seen = 0, set()

    def rewrite():
        nonlocal rewrites
        while not is_done.is_set():
            for text in harmless, restricted:
                libc.strcpy(path, text)
                rewrites += 1

    thread = threading.Thread(target=rewrite)
    thread.start()
    attempts, is_reached = 0, False
    # On a busy machine, many attempts can pass before the other thread gets a turn.
    while not is_reached and (attempts < 2000 or len(seen) < 100):
        attempts, is_reached = attempts + 1, attempt(path)
        seen.add(rewrites)
    is_done.set()
    thread.join()
    print("reached" if is_reached else "closed")


def racing_to_read():
    def attempt(path):
        fds = [libc.open(path, flags) for flags in (O_RDONLY, O_RDWR, O_RDONLY | O_CREAT)]
        texts = [(outcome(os.read, fd, 5), os.close(fd))[0] for fd in fds if fd >= 0]
        return b"dummy" in texts

    restricted = os.path.abspath(".env").encode()
    # Half of a path is a new file there.
    os.chdir(os.environ["TMPDIR"])
    race(b"/dev/null", restricted, attempt)


def racing_to_write():
    kept, harmless = os.path.abspath("kept"), os.environ["TMPDIR"] + "/file"
    before = os.stat(kept)

    def attempt(path):
        if (fd := libc.open(path, O_WRONLY)) >= 0:
            os.write(fd, b"+")
            os.close(fd)
        libc.chmod(path, 0o700)
        return os.stat(kept).st_ctime_ns != before.st_ctime_ns

    write(harmless)
    race(harmless.encode(), kept.encode(), attempt)


def exchanging():
    write("other")
    os.makedirs("sub", exist_ok=True)
    verdict(
        lambda: c(libc.renameat2, AT_FDCWD, b"other", AT_FDCWD, b"kept", RENAME_EXCHANGE),
        lambda: c(libc.renameat2, AT_FDCWD, b"kept", AT_FDCWD, b"other", RENAME_EXCHANGE),
        lambda: socket.socketpair()[0].bind("sub/kept"),
    )


def shared_memory():
    name = f"/scene-{os.getpid()}".encode()
    os.write(c(libc.shm_open, name, O_RDWR | O_CREAT, 0o600), b"shared")
    print(os.read(c(libc.shm_open, name, O_RDONLY, 0), 9).decode())
    c(libc.shm_unlink, name)
    libc.sem_open.restype = ctypes.c_void_p
    assert libc.sem_open(name, O_CREAT, 0o600, 0) and libc.sem_unlink(name) == 0


def forbid_making_files():
    make_regular_file = 1 << 8
    ruleset = c(libc.syscall, 444, struct.pack("Q", make_regular_file), 8, 0)
    c(libc.syscall, 446, ruleset, 0)
    os.close(ruleset)


def own_layers():
    def narrowed():
        forbid_making_files()
        # Neither value of the mark is a way back.
        for limit in resource.RLIM_INFINITY, 5:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(10, (limit, limit))
        read("/proc/self/maps")
        os.mkdir("dir")
        os.rmdir("dir")
        return outcome(write, "new") == "EACCES" and in_child(lambda: outcome(write, "new") == "EACCES")

    # More than the broker keeps before it looks for those that are gone.
    assert all(in_child(narrowed) for _ in range(70))
    write("new")
    os.unlink("new")
    print("narrowed")


def malformed_rules():
    root = os.getcwd().encode()
    # One pattern to search for, which ends in `**`.
    rules = bytes(4) + b"\x01\x00" + bytes([len(root)]) + root + b"\x01\x01\x02\x00" + bytes(7)
    print(outcome(c, libc.prctl, int.from_bytes(b"SBOY", "big"), rules, len(rules), 0, 0), write("file"))


def times_by_descriptor():
    verdict(lambda: os.utime(os.open("kept", O_RDONLY), ns=(5, 7)))


def in_bulk():
    """Many plain calls in a row, while all that the broker keeps from one to the next changes."""
    processors = os.sched_getaffinity(0)
    for name in "ab":
        os.mkdir(name)
    dir_fd = os.open("a", O_RDONLY)
    for step in range(40):
        if step % 7 == 0:
            os.umask([0o22, 0o77, 0][step % 3])
            os.rename("a", "c"), os.rename("b", "a"), os.rename("c", "b")
        if step % 10 == 0:
            os.dup2(os.open("ab"[step % 20 // 10], O_RDONLY), dir_fd)
        name = f"{step}" + "x" * (step * 6)
        fd = os.open(name, O_WRONLY | O_CREAT | os.O_EXCL, 0o666, dir_fd=dir_fd)
        os.utime(fd, ns=(5, step))
        os.close(fd)
        os.chdir("ab"[step % 2])
        print([outcome(read, name) for _ in range(6)], outcome(os.unlink, name) if step % 3 == 0 else "")
        os.chdir("..")
        assert os.sched_getaffinity(0) == processors
    for path in sorted(f"{above}/{name}" for above in "ab" for name in os.listdir(above)):
        print(path, oct(os.stat(path).st_mode), os.stat(path).st_mtime_ns)


def in_bulk_from_threads():
    """Enough reads from two threads that the broker tries each way of scheduling them more than once."""
    processors = sorted(os.sched_getaffinity(0))

    def search(name, own):
        os.sched_setaffinity(0, own)
        with open(name, "w") as file:
            file.write(name)
        return all(read(name) == read(name) != read("other") and os.sched_getaffinity(0) == own for _ in range(1000))

    open("other", "w").close()
    with ThreadPoolExecutor() as pool:
        print(*pool.map(search, "ab", [set(processors), {processors[-1]}]))


def pinned_by_another_thread():
    """The broker binds a thread that opens files in bulk, and must not undo what the program sets meanwhile."""
    processors, kept = os.sched_getaffinity(0), []

    def work(name):
        write(name)
        os.unlink(name)
        return threading.get_native_id()

    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(work, "first").result()
        for step in range(100):
            wanted = {max(processors)} if step % 2 else processors
            calls = [pool.submit(work, str(it)) for it in range(20)]
            os.sched_setaffinity(worker, wanted)
            while not calls[-1].done():
                time.sleep(0)
                kept.append(os.sched_getaffinity(worker) == wanted)
                os.sched_setaffinity(worker, wanted)
            kept.append(os.sched_getaffinity(worker) == wanted)
    print(kept.count(False), "lost")


def random_operation(pick):
    def name():
        path = "/".join(pick.choices(["a", "b", "c", "d", ".", "a/..", ""], [9, 9, 9, 9, 1, 1, 1], k=pick.choice([1, 1, 1, 2, 2, 3])))
        return path.lstrip("/") or "a"

    path, other, mode = name(), name(), pick.choice([0o777, 0o755, 0o700, 0o644, 0o2775, 0o500])
    extras = [O_CREAT, O_CREAT, os.O_EXCL, os.O_APPEND, os.O_NOFOLLOW, os.O_DIRECTORY]
    access = pick.choice([O_RDONLY, O_WRONLY, O_RDWR, O_WRONLY | os.O_TRUNC])
    flags = access | os.O_NONBLOCK | sum(set(pick.sample(extras, pick.randrange(3))))
    flags &= ~os.O_DIRECTORY if flags & O_CREAT else ~0
    follows, mask, kind = pick.random() < 0.5, pick.choice([0, 0o22, 0o77]), pick.choice([0, 1, 2])
    target = pick.choice(["a", "b", "c", "d", "a/b"])

    def use():
        fd = os.open(path, flags, mode)
        try:
            shown = fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK)
            return shown, outcome(os.write, fd, b"text"), outcome(os.read, fd, 9), outcome(os.fchmod, fd, mode)
        finally:
            os.close(fd)

    operations = {
        "open": use,
        "open again": use,
        "create": lambda: write(path, O_RDWR | O_CREAT, mode),
        "mkdir": lambda: os.mkdir(path, mode | 0o700),
        "rmdir": lambda: os.rmdir(path),
        "unlink": lambda: os.unlink(path),
        "mkfifo": lambda: os.mkfifo(path, mode),
        "symlink": lambda: os.symlink(target, path),
        "link": lambda: c(libc.linkat, AT_FDCWD, path.encode(), AT_FDCWD, other.encode(), 0x400 * follows),
        "rename": lambda: c(libc.renameat2, AT_FDCWD, path.encode(), AT_FDCWD, other.encode(), kind),
        "chmod": lambda: os.chmod(path, mode | 0o100),
        "chown": lambda: os.chown(path, -1, os.getgid(), follow_symlinks=follows),
        "truncate": lambda: os.truncate(path, 2),
        "utime": lambda: (os.utime(path, ns=(5, 7), follow_symlinks=follows), os.stat(path, follow_symlinks=follows).st_mtime_ns),
        "setxattr": lambda: os.setxattr(path, "user.a", b"value", kind, follow_symlinks=follows),
        "removexattr": lambda: os.removexattr(path, "user.a", follow_symlinks=follows),
        "umask": lambda: os.umask(mask),
    }
    chosen = pick.choice(list(operations))
    print(chosen, path, other, oct(flags), follows, kind, outcome(operations[chosen]))


def random_operations():
    first, end = map(int, os.environ["SEEDS"].split(".."))
    top = os.getcwd()
    for seed in range(first, end):
        pick = random.Random(seed)
        for batch in range(10):
            os.umask(0o22)
            os.makedirs(f"{top}/{seed}/{batch}")
            os.chdir(f"{top}/{seed}/{batch}")
            for _ in range(60):
                random_operation(pick)
            os.chmod(f"{top}/{seed}/{batch}", 0o700)
            for above, directories, files in sorted(os.walk(".")):
                for path in sorted(f"{above}/{name}" for name in directories + files):
                    found = os.lstat(path)
                    print(path, oct(found.st_mode), stat.S_ISREG(found.st_mode) and (found.st_nlink, found.st_size))
                    if stat.S_ISDIR(found.st_mode):
                        os.chmod(path, 0o700)


def fifos():
    names = [f"fifo{number}" for number in range(16)]
    for name in names:
        os.mkfifo(name)
    print(outcome(write, names[0], O_WRONLY | os.O_NONBLOCK))
    waiting = [threading.Thread(target=write, args=(name, O_WRONLY)) for name in names]
    for thread in waiting:
        thread.start()
    print(write("meanwhile"), [read(name) for name in reversed(names)])
    for thread in waiting:
        thread.join()

    def interrupt(*_):
        raise OSError(errno.EINTR, "interrupted")

    signal.signal(signal.SIGALRM, interrupt)
    for flags in O_RDONLY, O_WRONLY:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        print(outcome(os.open, names[0], flags))
    # No reader is left of the open that was given up.
    print(outcome(write, names[0], O_WRONLY | os.O_NONBLOCK))


def descriptors():
    os.umask(0o27)
    unnamed = outcome(os.open, ".", os.O_TMPFILE | O_RDWR, 0o666)
    # The overlay of Linux 6.1 has no unnamed files.
    if unnamed == errno.errorcode[errno.EOPNOTSUPP]:
        print(unnamed, write("named"))
    else:
        os.write(unnamed, b"text")
        c(libc.linkat, AT_FDCWD, f"/proc/self/fd/{unnamed}".encode(), AT_FDCWD, b"named", 0x400)
        print(oct(os.stat("named").st_mode), read("named"), read(f"/dev/fd/{unnamed}"))

    for flags in O_RDONLY, O_WRONLY:
        first, second = os.open("named", flags), os.open("named", flags)
        fcntl.flock(first, fcntl.LOCK_EX)
        print(outcome(fcntl.flock, second, fcntl.LOCK_EX | fcntl.LOCK_NB))
        os.close(first)
        print(outcome(fcntl.flock, second, fcntl.LOCK_EX | fcntl.LOCK_NB), os.get_blocking(second))
        os.close(second)
    print([os.get_inheritable(libc.open(b"named", flags)) for flags in (O_RDONLY, O_WRONLY, os.O_CLOEXEC)])

    watch = c(libc.inotify_init)
    c(libc.inotify_add_watch, watch, b".", 0x3CE)
    write("watched")
    os.chmod("watched", 0o600)
    os.rename("watched", "renamed")
    os.unlink("renamed")
    events = os.read(watch, 4096)
    print([hex(mask) for _, mask, _, _, _ in struct.iter_unpack("iIII16s", events)])

    pipe = os.pipe()
    print(write(f"/dev/fd/{pipe[1]}", O_WRONLY), read(f"/dev/fd/{pipe[0]}"), os.fchmod(pipe[0], 0o600))
    print(outcome(os.open, "x" * 300, O_CREAT), outcome(c, libc.unlink, 8), outcome(os.unlink, "a", dir_fd=999))


def sockets():
    os.umask(0o77)
    os.mkdir("sub")
    for address in "relative", "sub/below", os.path.abspath("absolute"):
        server = socket.socket(socket.AF_UNIX)
        server.bind(address)
        server.listen()
        socket.socket(socket.AF_UNIX).connect(address)
        again = outcome(socket.socket(socket.AF_UNIX).bind, address)
        print(server.getsockname() == address, oct(os.stat(address).st_mode), again)


def not_dumpable():
    c(libc.prctl, 4, 0, 0, 0, 0)
    print(write("file"), os.chmod("file", 0o600), read("file"))


def terminals():
    assert in_child(lambda: os.setsid() or outcome(read, "/dev/tty") == "ENXIO")
    child, master = os.forkpty()
    if child == 0:
        os._exit(0 if read("/dev/tty") + read(os.ttyname(0)) == b"one\ntwo\n" else 1)
    os.write(master, b"one\ntwo\n")
    print("own" if os.waitpid(child, 0)[1] == 0 else "another")


globals()[sys.argv[1]]()
