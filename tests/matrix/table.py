"""The table of hosts in docs/hosts.md, made from the suite's results."""

import difflib
import sys
from collections import defaultdict
from pathlib import Path

from cells import CELLS, USERS
from workspace import ROOT

PAGE = ROOT / "docs/hosts.md"
BEGIN, END = "<!-- begin: written by tests/matrix/run -->\n", "<!-- end -->\n"
# A promise gets the first of these that any of its tests got.
VERDICTS = ["failed", "not run", "open", "refused", "holds"]


def render(results: Path, cells: list[str]) -> str:
    seen: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    for cell in cells:
        for user in USERS:
            for line in (results / cell / f"{user}.results").read_text().splitlines():
                promise, verdict, test, _milliseconds = line.split("\t")
                verdicts = seen[promise, cell, user]
                verdicts[test] = min(verdict, verdicts.get(test, verdict), key=VERDICTS.index)

    def entry(promise: str, cell: str) -> str:
        by_user, by_root = seen[promise, cell, "user"], seen[promise, cell, "root"]
        if not by_user and CELLS[cell].refuses_network_rules:
            return "not run"
        if not by_user:
            sys.exit(f"no test gives a verdict on '{promise}' in {cell}: see KEPT in tests/matrix/selection.py")
        # A guest's root runs only some tests, and the user's verdict stands for the others.
        user, root = (min(each.values(), key=VERDICTS.index) for each in (by_user, by_user | by_root))
        return (user if user == root else f"{user}; {root} as root").replace("open", "**open**")

    rows = [["Promise", *(cell.title for cell in CELLS.values())], ["---"] * (len(CELLS) + 1)]
    for promise in sorted({promise for promise, _, _ in seen}, key=lambda title: title.replace("`", "").lower()):
        rows.append([promise, *(entry(promise, cell) if cell in cells else "not run" for cell in CELLS)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def publish(results: Path, cells: list[str], *, check: bool) -> bool:
    """Writes the table, or with `check` says whether the columns of `cells` are already right."""
    old = PAGE.read_text()
    new = old[: old.index(BEGIN) + len(BEGIN)] + render(results, cells) + old[old.index(END) :]
    if not check:
        PAGE.write_text(new)
        return True
    if difference := list(difflib.unified_diff(guests(old, cells), guests(new, cells), "committed", "measured", n=0, lineterm="")):
        print(*difference, "docs/hosts.md differs from the results: run tests/matrix/run and commit it", sep="\n")
    return not difference


def guests(page: str, cells: list[str]) -> list[str]:
    """The columns of `cells` without this kernel's, which differ from machine to machine."""
    is_kept = [True, *(cell.kernel is not None and cell.name in cells for cell in CELLS.values())]
    rows = page[page.index(BEGIN) + len(BEGIN) : page.index(END)].splitlines()
    return [" | ".join(entry for entry, kept in zip(row[2:-2].split(" | "), is_kept) if kept) for row in rows]
