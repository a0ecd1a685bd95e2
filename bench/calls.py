"""Prints a line of seconds for each subject of src/programs.rs."""

import random
import subprocess
import sys
import time
from collections.abc import Callable

import sandbox_load


def loader(*options: str) -> object:
    return subprocess.run([sandbox_load.LOADER, *options, "--write=.", "true"], check=True, capture_output=True)


subjects: list[Callable[[], object]] = [
    loader,
    lambda: loader("--report-fd=2", "--explain"),
    lambda: sandbox_load.run("true", write=".", check=True, capture_output=True),
    lambda: sandbox_load.run("true", write=".", check=True, capture_output=True, explain=False),
]
samples: list[list[float]] = [[] for _ in subjects]
random.seed(1)
for _ in range(int(sys.argv[1])):
    for index in random.sample(range(len(subjects)), len(subjects)):
        start = time.perf_counter()
        subjects[index]()
        samples[index].append(time.perf_counter() - start)
for line in samples:
    print(*line)
