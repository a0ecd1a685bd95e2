"""Debian packages, unpacked under target/ and never installed."""

import re
import sys
import tempfile
from functools import cache
from pathlib import Path

from workspace import CACHE, cached, output

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@cache
def apt_options(release: str) -> list[str]:
    """Options for package lists of our own, which take no root to refresh. `release` replaces this machine's."""
    state = CACHE / f"apt{release}"
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    options = ["-o", f"Dir::State::Lists={state}/lists", "-o", f"Dir::Cache={state}", "-o", "Debug::NoLocking=1"]
    if release:
        sources = output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Created-By: Packages")
        mirror = next(source for source in sources.split() if source.endswith("/debian/"))
        (state / "list").write_text(f"deb [signed-by={KEYRING}] {mirror} {release} main\n")
        options += ["-o", f"Dir::Etc::SourceList={state}/list", "-o", "Dir::Etc::SourceParts=/dev/null"]
    output("apt-get", *options, "update")
    return options


def dependencies_in(field: str) -> list[str]:
    return re.findall(r"(?:^|[,|]) ?([^ ,|:\n]+)", field)


def unpack(names: list[str], into: Path, release: str = "") -> list[str]:
    """Unpacks packages, and gives the names of those that they depend on."""
    needed: list[str] = []
    with tempfile.TemporaryDirectory(dir=CACHE) as downloads:
        output("apt-get", *apt_options(release), "download", *names, cwd=Path(downloads))
        for package in Path(downloads).glob("*.deb"):
            output("dpkg", "--extract", package, into)
            needed += dependencies_in(output("dpkg-deb", "--field", package, "Depends"))
    return needed


def with_missing_dependencies(names: list[str]) -> list[str]:
    """`names`, and whatever they need that this machine lacks."""
    plan = output("apt-get", *apt_options(""), "install", "--simulate", "--no-install-recommends", *names)
    return sorted({*names, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)})


def tool(name: str, *more: str, dependencies: bool = False) -> Path:
    """The root of an unpacked package, and of `more` beside it."""
    names = [name, *more]
    return cached(name, " ".join(names), lambda into: unpack(with_missing_dependencies(names) if dependencies else names, into))


def kernel(series: str) -> Path:
    """The root of the newest cloud kernel of a series, such as 6.1."""

    def fetch(into: Path) -> None:
        pattern = rf"^linux-image-{re.escape(series)}\..*-cloud-amd64-unsigned$"
        found = output("apt-cache", *apt_options(""), "search", "--names-only", pattern)
        names = [line.split()[0] for line in found.splitlines()]
        if not names:
            sys.exit(f"apt offers no Linux {series}: the guests need Debian 12's package sources")
        unpack([max(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])], into)

    return cached(f"linux-{series}", series, fetch)


def apparmor_4() -> dict[str, Path]:
    """Debian 13's AppArmor parser, with its C library and the files that profiles include."""
    root = cached("apparmor-4", "trixie", lambda into: unpack(["apparmor", "libc6"], into, "trixie"))
    libraries, profiles = root / "usr/lib/x86_64-linux-gnu", root / "etc/apparmor.d"
    programs = [root / "usr/sbin/apparmor_parser", libraries / "ld-linux-x86-64.so.2", libraries / "libc.so.6"]
    included = [path for path in [profiles / "abi/4.0", *profiles.glob("tunables/**/*")] if path.is_file()]
    return {path.name: path for path in programs} | {f"profiles/{path.relative_to(profiles)}": path for path in included}


def installed(names: list[str]) -> dict[str, str]:
    """The version of each installed package among `names` and all that they depend on."""
    fields = "${db:Status-Status}\t${Package}\t${binary:Package}\t${Version}\t${Provides}\t${Pre-Depends},${Depends}\n"
    known: dict[str, tuple[str, str, str]] = {}
    for line in output("dpkg-query", "--show", "--showformat", fields).splitlines():
        status, name, full_name, version, provides, depends = line.split("\t")
        if status == "installed":
            known[name] = (full_name, version, depends)
            for alias in re.findall(r"(?:^|, )([^ ,]+)", provides):
                known.setdefault(alias, known[name])
    found: dict[str, str] = {}
    pending = list(names)
    while pending:
        if (entry := known.get(pending.pop())) and entry[0] not in found:
            found[entry[0]] = entry[1]
            pending += dependencies_in(entry[2])
    return found
