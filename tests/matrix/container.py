"""The configuration of a container like the one that `docker run` makes by default."""

import json
from typing import Any

import packages
from cells import USER_ID

Json = dict[str, Any]

CAPABILITIES = [
    f"CAP_{name}"
    for name in """AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW
    SETFCAP SETGID SETPCAP SETUID SYS_CHROOT""".split()
]
# Podman's profile allows these outright; Docker's does not.
STRICTER = set(
    """clone clone3 fsconfig fsmount fsopen fspick keyctl mount mount_setattr move_mount open_tree
    pidfd_getfd pivot_root setns umount umount2 unshare""".split()
)
NAMESPACE_FLAGS = 0x7E020000
EPERM, ENOSYS = 1, 38


def applies(rule: Json, capabilities: list[str]) -> bool:
    includes, excludes = rule.get("includes", {}), rule.get("excludes", {})
    return (
        "amd64" in includes.get("arches", ["amd64"])
        and set(includes.get("caps", [])) <= set(capabilities)
        and not set(excludes.get("caps", [])) & set(capabilities)
    )


def seccomp(capabilities: list[str]) -> Json:
    profile = json.loads((packages.tool("golang-github-containers-common") / "usr/share/containers/seccomp.json").read_text())
    rules = [
        {"names": names, "action": "SCMP_ACT_ALLOW", "args": rule.get("args") or []}
        for rule in profile["syscalls"]
        if rule["action"] == "SCMP_ACT_ALLOW" and applies(rule, capabilities)
        if (names := sorted(set(rule["names"]) - STRICTER))
    ]
    no_namespaces = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": NAMESPACE_FLAGS, "valueTwo": 0}
    rules.append({"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [no_namespaces]})
    rules.append({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS})
    return {
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": EPERM,
        "architectures": ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"],
        "syscalls": rules,
    }


def configuration(user: str, command: list[str]) -> bytes:
    uid, held = (0, CAPABILITIES) if user == "root" else (USER_ID, [])
    process = {
        "args": command,
        "cwd": "/",
        "env": ["PATH=/usr/bin"],
        "user": {"uid": uid, "gid": uid},
        "capabilities": {"bounding": CAPABILITIES, "effective": held, "permitted": held},
    }
    return json.dumps(around(process, [bind("/run/out", "/run/out")])).encode()


def bind(source: str, destination: str, *options: str) -> Json:
    return {"type": "bind", "source": source, "destination": destination, "options": ["bind", *options]}


def around(process: Json, volumes: list[Json]) -> Json:
    def mount(kind: str, destination: str, *options: str) -> Json:
        return {"type": kind, "source": kind, "destination": destination, "options": options}

    mounts = [
        mount("proc", "/proc", "nosuid", "nodev", "noexec"),
        mount("tmpfs", "/dev", "nosuid", "mode=755"),
        mount("devpts", "/dev/pts", "newinstance", "ptmxmode=0666", "mode=0620"),
        mount("tmpfs", "/dev/shm", "nosuid", "nodev", "noexec", "mode=1777"),
        mount("sysfs", "/sys", "ro"),
        *volumes,
    ]
    linux = {
        "namespaces": [{"type": kind} for kind in ("ipc", "mount", "network", "pid", "uts")],
        "maskedPaths": ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"],
        "readonlyPaths": ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys"],
        "seccomp": seccomp(process["capabilities"]["bounding"]),
    }
    root = {"path": "/run/container/root"}
    return {"ociVersion": "1.0.2", "root": root, "process": process, "mounts": mounts, "linux": linux}
