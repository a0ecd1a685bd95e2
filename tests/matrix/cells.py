"""The hosts of the matrix."""

import os
from dataclasses import dataclass

USERS = ("root", "user")
# The ordinary user of the guests.
USER_ID = 54321


@dataclass(frozen=True)
class Cell:
    name: str
    title: str
    # What the suite must find the host to be; see `Host::facts` in the harness.
    claims: str
    # The series of Debian's kernel to boot; without one, the cell runs on this kernel.
    kernel: str | None = None
    landlock: bool = True
    # How the suite is started: a function of `guest/suite`, or locally an operation of the probe.
    scene: str = "plain"

    @property
    def refuses_network_rules(self) -> bool:
        """They take a network namespace, or the rules for TCP that came with Landlock ABI 4."""
        facts = dict(claim.split("=") for claim in self.claims.split())
        return facts["namespaces"] == "no" and "landlock" in facts and int(facts["landlock"]) < 4

    def extras(self, filters: list[str]) -> list[str]:
        """The scripts of `guest/` that run after the suite."""
        scripts = {"container": ["fleet"], "6.12-apparmor": ["profile"]}.get(self.name, [])
        return [name for name in scripts if not filters or name in filters]

    def environment(self, user: str) -> dict[str, str]:
        # Property tests take one round in a guest.
        rounds = {"SANDBOX_TEST_SEEDS": "0..1"} if self.kernel else {}
        return rounds | {
            "CI": os.environ.get("CI", ""),
            "SANDBOX_TEST_HOST": f"{self.claims} root={'yes' if user == 'root' else 'no'}",
            "SANDBOX_TEST_TIMEOUT": os.environ.get("SANDBOX_TEST_TIMEOUT", "240" if self.kernel else "60"),
        }


CELLS = {
    cell.name: cell
    for cell in [
        Cell("here", "This kernel", "namespaces=yes"),
        Cell("here-no-userns", "This kernel, no user namespaces", "unshare=no namespaces=no", scene="forbid-user-namespaces"),
        Cell("6.1", "6.1", "linux=6.1 landlock=2 namespaces=yes cgroup=yes yama=yes", "6.1"),
        Cell("6.12", "6.12", "linux=6.12 landlock=6 namespaces=yes cgroup=yes yama=yes", "6.12"),
        Cell(
            "6.12-apparmor",
            "6.12, namespaces restricted by AppArmor",
            "linux=6.12 landlock=6 unshare=yes namespaces=no cgroup=yes yama=yes",
            "6.12",
            scene="apparmor",
        ),
        Cell(
            "container",
            "Container on 6.12",
            "linux=6.12 landlock=6 unshare=no namespaces=no cgroup=no yama=yes filtered=yes",
            "6.12",
            scene="container",
        ),
        Cell(
            "6.1-container",
            "Container on 6.1",
            "linux=6.1 landlock=2 unshare=no namespaces=no cgroup=no yama=yes filtered=yes",
            "6.1",
            scene="container",
        ),
        Cell("no-landlock", "6.12, Landlock off", "linux=6.12 landlock=0 namespaces=yes", "6.12", landlock=False),
    ]
}
