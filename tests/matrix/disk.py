"""The guests' root file system: this machine's own tools, and an /etc with nothing of this machine's secrets."""

import os
import shutil
from pathlib import Path

import packages
from cells import USER_ID
from workspace import as_root, cached, output

PACKAGES = """
    apparmor base-files bash ca-certificates coreutils crun curl dash findutils gcc git grep libc-bin
    libc6-dev mount netbase nodejs openssh-client openssl passwd python3 sed sudo systemd tar util-linux
""".split()
LEFT_OUT = ("/etc/", "/usr/share/doc/", "/usr/share/locale/", "/usr/share/man/", "/usr/include/node/", "/usr/lib/node_modules/")
# The files of /etc that programs need, and that are the same on every machine.
PUBLIC = ["debian_version", "os-release", "protocols", "services", "ssl/openssl.cnf", "ssl/certs/ca-certificates.crt"]
MADE_UP = {
    "passwd": f"root:x:0:0::/root:/bin/sh\nuser:x:{USER_ID}:{USER_ID}::/home/user:/bin/sh\n",
    "group": f"root:x:0:\nuser:x:{USER_ID}:\n",
    "hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "resolv.conf": "nameserver 127.0.0.1\n",
    "ssh/ssh_config": "Include /etc/ssh/ssh_config.d/*.conf\n",
    "ssh/ssh_config.d/guest.conf": "HashKnownHosts no\n",
}
SECRETS = ["shadow", "gshadow", "ssh/ssh_host_ed25519_key", "ssl/private/host.key"]


def image() -> Path:
    inputs = repr(sorted(packages.installed(PACKAGES).items())) + Path(__file__).read_text()
    return cached("disk", inputs, make) / "root.ext4"


def make(into: Path) -> None:
    root = into / "tree"
    present = {name.split(":")[0] for name in packages.installed(PACKAGES)}
    missing = [name for name in PACKAGES if name not in present]
    needed = packages.unpack(packages.with_missing_dependencies(missing), root) if missing else []
    installed = packages.installed(PACKAGES + needed)
    merge_usr(root)
    for path in map(Path, output("dpkg-query", "--listfiles", *installed).splitlines()):
        if path.is_absolute() and not str(path).startswith(LEFT_OUT) and os.path.lexists(path) and not path.is_dir():
            copy(path, root)
    # Python would otherwise compile its library at every start.
    for compiled in Path("/usr/lib").glob("python3.*/**/__pycache__/*.pyc"):
        copy(compiled, root)
    (root / "usr/bin/cc").unlink(missing_ok=True)
    (root / "usr/bin/cc").symlink_to("gcc")
    for name in PUBLIC:
        copy(Path("/etc", name), root)
    for name, text in (MADE_UP | dict.fromkeys(SECRETS, "dummy\n")).items():
        path = root / "etc" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o600 if name in SECRETS else 0o644)
    for name in ("dev", "opt", "proc", "root", "run", "sys", "tmp", "var/tmp"):
        (root / name).mkdir(parents=True, exist_ok=True)
    output(*as_root(), "ldconfig", "-r", root)
    output(*as_root(), "mke2fs", "-q", "-t", "ext4", "-O", "^has_journal,^metadata_csum", "-d", root, into / "root.ext4", "2G")
    shutil.rmtree(root)


def merge_usr(root: Path) -> None:
    for name in ("bin", "lib", "lib64", "sbin"):
        (root / "usr" / name).mkdir(parents=True, exist_ok=True)
        if (root / name).exists():
            shutil.copytree(root / name, root / "usr" / name, symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(root / name)
        (root / name).symlink_to(f"usr/{name}")


def copy(path: Path, root: Path) -> None:
    destination = root / path.parent.resolve().relative_to("/") / path.name
    if os.access(path, os.R_OK) and not os.path.lexists(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, destination, follow_symlinks=False)
