"""What a guest boots from: BusyBox, kernel modules, and the files of this run."""

import lzma
import re
import stat
from pathlib import Path, PurePosixPath

MODULES = ["virtio_pci", "virtio_blk", "unix_diag", "inet_diag", "tcp_diag", "overlay"]


def modules(kernel: Path) -> dict[str, bytes]:
    """The modules that are not built in, under names that sort each after those that it needs."""
    paths = {path.name.split(".")[0].replace("-", "_"): path for path in kernel.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in paths and name not in ordered:
            data = paths[name].read_bytes()
            data = lzma.decompress(data) if paths[name].suffix == ".xz" else data
            for needed in re.findall(rb"\0depends=([^\0]*)", data)[0].decode().split(","):
                add(needed.replace("-", "_"))
            ordered[name] = data

    for name in MODULES:
        add(name)
    return {f"modules/{index:02}-{name}.ko": data for index, (name, data) in enumerate(ordered.items())}


def archive(files: dict[str, bytes]) -> bytes:
    """A cpio archive in the `newc` format, with every file executable."""
    directories = sorted({str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."})
    entries = [(name, stat.S_IFDIR, b"") for name in directories]
    entries += [(name, stat.S_IFREG, data) for name, data in files.items()]
    result = bytearray()
    for inode, (name, kind, data) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        fields = [inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
        for part in (("070701" + "".join(f"{field:08x}" for field in fields) + name + "\0").encode(), data):
            result += part
            result += bytes(-len(result) % 4)
    return bytes(result)
