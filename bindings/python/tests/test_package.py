"""The installed package, in an empty directory. bindings/test starts this."""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sandbox_load
from sandbox_load import Refused, aio, run, spawn

# It leaves a process in a session of its own, which holds the lock.
DAEMON = "setsid flock lock sh -c 'echo >ready; exec sleep 100' >/dev/null 2>&1 & sleep 100"


def is_locked():
    return subprocess.run(["flock", "-n", "lock", "true"], check=False).returncode != 0


def leftovers():
    children = [path.read_text() for path in Path("/proc/self/task").glob("*/children")]
    return len(os.listdir("/proc/self/fd")), "".join(children)


class Scratch:
    def setUp(self):
        directory = tempfile.TemporaryDirectory(dir=os.environ["HOME"])
        self.addCleanup(directory.cleanup)
        os.chdir(directory.name)
        Path("app/[slug] $x").mkdir(parents=True)
        Path("app/[slug] $x/page").write_text("page")
        Path("key").write_text("dummy")


class Plain(Scratch, unittest.TestCase):
    def test_it_carries_the_loader(self):
        self.assertIn("site-packages", sandbox_load.LOADER.parts)

    def test_grants_and_denials(self):
        command = ["cat", Path("app/[slug] $x/page"), "key"]
        result = run(command, read="app/[slug] $x", capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (1, "page", "cat: key: Permission denied\n"))
        self.assertEqual([(it.operation, Path(it.target).name) for it in result.denials], [("read", "key")])
        self.assertEqual(run(command, read=[Path()], capture_output=True, check=True).stdout, b"pagedummy")

    def test_a_policy_is_data_or_a_file(self):
        Path("policy.toml").write_text("env.set.A = 'é😀'")
        many = {"fs": {"read": [f"/absent/{number:0200}" for number in range(1000)]}}
        for policy in [{"env": {"set": {"A": "é😀"}}} | many, "policy.toml"]:
            result = run("echo $A; cat", shell=True, policy=policy, cwd="app", input="in", capture_output=True, encoding="utf-8")
            self.assertEqual(result.stdout, "é😀\nin")

    def test_a_refusal_is_no_exit_status(self):
        before = leftovers()
        self.assertEqual(run("exit 125", shell=True).returncode, 125)
        self.assertEqual(run("kill $$", shell=True).returncode, -signal.SIGTERM)
        self.assertRaises(subprocess.CalledProcessError, run, "false", check=True)
        self.assertRaises(FileNotFoundError, run, "true", cwd="absent")
        for keywords, cause in [({"policy": {"fs": {"raed": []}}}, "raed"), ({"presets": "x", "policy": {"name": "n" * 2_000_000}}, "")]:
            self.assertRaisesRegex(Refused, cause, spawn, "true", stdout=subprocess.PIPE, **keywords)
        with self.assertRaises(Refused) as caught:
            run("absent")
        self.assertEqual(pickle.loads(pickle.dumps(caught.exception)).status, 127)
        self.assertEqual(leftovers(), before)

    def test_a_timeout_ends_the_whole_tree(self):
        self.assertRaises(subprocess.TimeoutExpired, run, DAEMON, shell=True, write=".", timeout=2)
        self.assertTrue(Path("ready").exists() and not is_locked())

    def test_an_error_has_the_output_and_the_report(self):
        for end, keywords in [("sleep 100", {"timeout": 1}), ("false", {"check": True})]:
            with self.assertRaises((subprocess.TimeoutExpired, subprocess.CalledProcessError)) as caught:
                run(f"echo part; cat key; {end}", shell=True, capture_output=True, **keywords)
            self.assertEqual((caught.exception.stdout, len(caught.exception.report.denials)), (b"part\n", 1))

    def test_a_caller_without_standard_streams(self):
        script = "import os, sandbox_load as s; os.closerange(0, 2); os.write(2, s.run(['echo', 'a'], capture_output=True).stdout)"
        self.assertEqual(subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).stderr, b"a\n")

    def test_spawn_streams_and_passes_descriptors(self):
        with open("key") as key, spawn(["sh", "-c", f"cat /dev/fd/{key.fileno()} -"], pass_fds=[key.fileno()], stdin=-1, stdout=-1) as process:
            self.assertEqual(process.stdout.read(5), b"dummy")
            self.assertRaises(subprocess.TimeoutExpired, process.wait, 0.01)
            process.terminate()
            self.assertEqual(process.wait(), -signal.SIGTERM)

    def test_200_calls_at_once_leave_nothing(self):
        before = leftovers()
        with ThreadPoolExecutor(200) as pool:
            results = list(pool.map(lambda number: run(["echo", str(number)], capture_output=True), range(200)))
        self.assertEqual([int(it.stdout) for it in results], list(range(200)))
        self.assertEqual(leftovers(), before)


class Asynchronous(Scratch, unittest.IsolatedAsyncioTestCase):
    async def test_grants_denials_and_refusals(self):
        result = await aio.run(["cat", "-", "key"], input=b"in", capture_output=True)
        self.assertEqual((result.returncode, result.stdout, len(result.denials)), (1, b"in", 1))
        self.assertEqual((await aio.run(["cat", "key"], read="key", capture_output=True)).stdout, b"dummy")
        with self.assertRaisesRegex(Refused, "unknown preset"):
            await aio.spawn("true", presets=["absent"])

    async def test_cancellation_and_a_timeout_end_the_whole_tree(self):
        task = asyncio.ensure_future(aio.run(DAEMON, shell=True, write=".", capture_output=True))
        while not Path("ready").exists() and not task.done():
            await asyncio.sleep(0.01)
        self.assertTrue(is_locked())
        task.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await task
        self.assertFalse(is_locked())
        with self.assertRaises(subprocess.TimeoutExpired) as caught:
            await aio.run(f"echo part; {DAEMON}", shell=True, write=".", timeout=1, capture_output=True)
        self.assertEqual(caught.exception.stdout, b"part\n")
        before = leftovers()
        with self.assertRaises((AssertionError, TypeError)):
            await aio.run(["sleep", "100"], input="no bytes")
        self.assertEqual(leftovers()[1], before[1])
        self.assertFalse(is_locked())

    async def test_200_calls_at_once_leave_nothing_even_if_cancelled_early(self):
        before = leftovers()
        results = await asyncio.gather(*(aio.run(["echo", str(number)], capture_output=True) for number in range(200)))
        self.assertEqual([int(it.stdout) for it in results], list(range(200)))
        for turns in range(12):
            task = asyncio.ensure_future(aio.run(["sleep", "100"]))
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        await asyncio.sleep(0.2)
        self.assertEqual(leftovers(), before)
