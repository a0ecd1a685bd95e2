"""operations.py SEED COUNT: makes random changes below the current directory.

The same seed on the same tree makes the same changes.
"""

import os
import random
import shutil
import sys

NAMES = [b"a", b"b", b"c", b"two words ", b"-n", b"new\nline", b'"\\', b"caf\xc3\xa9", b"\xff\x1b", b"x" * 240]
TEXTS = [b"", b"line\n", b"no end", b"dos\r\n", b"\0\1\xfe", b"".join(b"%d\n" % n for n in range(40))]
FILE_MODES = [0o644, 0o755, 0o600, 0o444]
DIRECTORY_MODES = [0o755, 0o700, 0o555]


def walk(directory: bytes) -> list[bytes]:
    found = []
    for name in sorted(os.listdir(directory)):
        path = os.path.join(directory, name)
        found += [path, *(walk(path) if is_directory(path) else [])]
    return found


def is_directory(path: bytes) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def is_file(path: bytes) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def remove(path: bytes) -> None:
    if is_directory(path):
        os.chmod(path, 0o755)
        for name in sorted(os.listdir(path)):
            remove(os.path.join(path, name))
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)


def write(path: bytes, mode: str, text: bytes) -> None:
    with open(path, mode) as file:
        file.write(text)


def move(old: bytes, new: bytes) -> None:
    if (new + b"/").startswith(old + b"/") or old.startswith(new + b"/"):
        return
    # Between file systems, a move is a copy and a removal, which a read-only directory stops halfway.
    below = [old, *walk(old)] if is_directory(old) else []
    directories = [os.path.dirname(old), os.path.dirname(new), *filter(is_directory, below)]
    if all(os.stat(directory).st_mode & 0o200 for directory in directories):
        remove(new)
        shutil.move(os.fsdecode(old), os.fsdecode(new))


def change(chance: random.Random) -> None:
    paths = walk(b".")
    new = os.path.join(chance.choice([b".", *filter(is_directory, paths)]), chance.choice(NAMES))
    old, text = chance.choice(paths or [new]), chance.choice(TEXTS)
    place = chance.choice([new, new, old])
    match chance.choice("file file directory directory symlink edit edit truncate mode move remove".split()):
        case "file":
            remove(place)
            write(place, "wb", text)
        case "directory":
            remove(place)
            os.mkdir(place)
        case "symlink":
            remove(place)
            os.symlink(chance.choice([b"a", b"..", b"/nowhere", b"\xff"]), place)
        case "edit" if is_file(old):
            write(old, chance.choice(["ab", "r+b"]), text)
        case "truncate" if is_file(old):
            os.truncate(old, chance.choice([0, 3, 70_000]))
        case "mode" if is_file(old) or is_directory(old):
            os.chmod(old, chance.choice(FILE_MODES if is_file(old) else DIRECTORY_MODES))
        case "move" if paths:
            move(old, new)
        case "remove":
            remove(old)


if __name__ == "__main__":
    source = random.Random(sys.argv[1])
    for _ in range(int(sys.argv[2])):
        try:
            change(source)
        except PermissionError:
            pass
