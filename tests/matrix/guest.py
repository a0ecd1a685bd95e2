"""Runs the suite in a QEMU guest that has no network and whose disk forgets every write."""

import os
import platform
import shlex
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import container
import disk
import initramfs
import packages
import pod
import selection
from cells import CELLS, USER_ID, USERS, Cell
from workspace import CACHE, HERE, ROOT

# A guest ends by itself; this is for a kernel that does not.
GIVE_UP_AFTER = 1800


class Machine:
    """Everything that the guests share, fetched before the first one starts."""

    def __init__(self) -> None:
        if platform.machine() != "x86_64":
            sys.exit("the guests run this machine's programs on an x86-64 kernel")
        # QEMU loads only the modules of its own version, so they are unpacked even if this machine has some.
        self.qemu = packages.tool("qemu-system-x86", "qemu-system-common", dependencies=True)
        self.busybox = next(packages.tool("busybox-static").glob("**/bin/busybox")).read_bytes()
        self.kernels = {cell.kernel: packages.kernel(cell.kernel) for cell in CELLS.values() if cell.kernel}
        self.apparmor = packages.apparmor_4()
        self.disk = disk.image()
        self.containers = {user: container.configuration(user, ["sh", f"/opt/{user}.sh"]) for user in USERS}

    def boot(self, series: str, parameters: str, options: list[str], console: Path) -> None:
        firmware = [self.qemu / "usr/share/qemu", self.qemu / "usr/share/seabios", "/usr/share/qemu", "/usr/share/seabios"]
        command = [
            *(str(self.qemu / "usr/bin/qemu-system-x86_64"), "-accel", "tcg", "-cpu", "Nehalem", "-m", "1536"),
            *(word for path in firmware for word in ("-L", str(path))),
            *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio"),
            *("-kernel", str(next(self.kernels[series].glob("boot/vmlinuz-*")))),
            # QEMU 7.2 now and then garbles the flags after cmpxchg16b, so the kernel does without that.
            *("-append", f"console=ttyS0 quiet panic=-1 mitigations=off norandmaps audit=0 init_on_alloc=0 clearcpuid=cx16 {parameters}"),
            *options,
        ]
        libraries = {
            "LD_LIBRARY_PATH": f"{self.qemu}/usr/lib/x86_64-linux-gnu:{self.qemu}/lib/x86_64-linux-gnu",
            "QEMU_MODULE_DIR": f"{self.qemu}/usr/lib/x86_64-linux-gnu/qemu",
            # QEMU keeps the disk's changes here.
            "TMPDIR": str(CACHE),
        }
        with open(console, "w") as log:
            try:
                subprocess.run(command, env=libraries, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=GIVE_UP_AFTER)
            except subprocess.TimeoutExpired:
                print(f"stopped after {GIVE_UP_AFTER} s", file=log)

    def payload(self, cell: Cell, programs: dict[str, Path], tests: dict[str, list[str]], extras: list[str]) -> dict[str, bytes]:
        """The guest's /opt."""
        files = {f"bin/{name}": path.read_bytes() for name, path in programs.items()}
        files |= {name: (HERE / "guest" / name).read_bytes() for name in ("suite", "restricted.apparmor")}
        files["cell"] = f"scene={cell.scene} uid={USER_ID}\n".encode()
        for user in USERS:
            places = {"SANDBOX_TEST_BIN": "/opt/bin", "SANDBOX_TEST_RESULTS": f"/run/out/{user}.results"}
            variables = [f"{name}={value}" for name, value in (cell.environment(user) | places).items()]
            suite = ["/opt/bin/suite", "--test-threads=2", "--exact", *selection.possible(tests[user], cell, user)]
            command = shlex.join(["env", "-i", "PATH=/usr/bin", *variables, *suite])
            # Not `exec`: in a container, the shell is the init that reaps orphans.
            files[f"{user}.sh"] = f"{command}\nexit\n".encode()
            files[f"{user}.json"] = self.containers[user]
        if "profile" in extras:
            files["profile"] = (HERE / "guest/profile").read_bytes()
            files |= {str(path.relative_to(ROOT)): path.read_bytes() for path in ROOT.glob("packaging/*/*")}
            files |= {f"apparmor-4/{name}": path.read_bytes() for name, path in self.apparmor.items()}
        if "fleet" in extras:
            files["fleet.py"] = (HERE / "guest/fleet.py").read_bytes()
            files |= {f"pod/{name}": data for name, data in pod.files().items()}
            for recipe in ("dedicated-user", "kubernetes", "systemd"):
                files |= {str(path.relative_to(ROOT)): path.read_bytes() for path in (ROOT / "examples" / recipe).iterdir()}
        return files

    def run(self, cell: Cell, programs: dict[str, Path], tests: dict[str, list[str]], extras: list[str], out: Path) -> None:
        assert cell.kernel
        files = {f"opt/{name}": data for name, data in self.payload(cell, programs, tests, extras).items()}
        files |= {"init": (HERE / "guest/init").read_bytes(), "busybox": self.busybox}
        files |= initramfs.modules(self.kernels[cell.kernel])
        with tempfile.TemporaryDirectory(dir=CACHE) as name:
            initrd, results = Path(name, "initrd"), Path(name, "results.tar")
            initrd.write_bytes(initramfs.archive(files))
            results.touch()
            os.truncate(results, 64 << 20)
            options = [
                *("-initrd", str(initrd)),
                *("-drive", f"file={self.disk},format=raw,if=virtio,snapshot=on"),
                *("-drive", f"file={results},format=raw,if=virtio"),
            ]
            modules = ["yama", *["landlock"] * cell.landlock, *["apparmor"] * (cell.scene == "apparmor")]
            self.boot(cell.kernel, f"lsm={','.join(modules)}", options, out / "console.log")
            with tarfile.open(results) as archive:
                for member in archive:
                    if contents := archive.extractfile(member):
                        (out / Path(member.name).name).write_bytes(contents.read())
