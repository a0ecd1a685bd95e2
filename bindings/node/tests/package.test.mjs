// The installed package, in an empty directory. bindings/test starts this.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import test from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Refused, loader, run, spawn } from "sandbox-load";

// It leaves a process in a session of its own, which holds the lock.
const DAEMON = "setsid flock lock sh -c 'echo >ready; exec sleep 100' >/dev/null 2>&1 & sleep 100";
const isLocked = () => spawnSync("flock", ["-n", "lock", "true"]).status !== 0;
const leftovers = () => [fs.readdirSync("/proc/self/fd").length, fs.readFileSync(`/proc/self/task/${process.pid}/children`, "utf8")];

process.chdir(fs.mkdtempSync(`${process.env.HOME}/node`));
fs.mkdirSync("app/[slug] $x", { recursive: true });
fs.writeFileSync("app/[slug] $x/page", "page");
fs.writeFileSync("key", "dummy");

test("it carries the loader", () => assert.match(loader, /node_modules/));

test("grants and denials", async () => {
  const files = ["app/[slug] $x/page", "key"];
  const { status, stdout, stderr, denials } = await run("cat", files, { read: "app/[slug] $x" });
  assert.deepEqual([status, stdout, stderr], [1, "page", "cat: key: Permission denied\n"]);
  assert.deepEqual(denials.map((it) => [it.operation, it.target.split("/").pop()]), [["read", "key"]]);
  assert.deepEqual((await run("cat", files, { read: ["."], encoding: "buffer" })).stdout, Buffer.from("pagedummy"));
});

test("a policy is data or a file", async () => {
  fs.writeFileSync("policy.toml", "env.set.A = 'é😀'");
  const read = Array.from({ length: 2000 }, (_, number) => `/absent/${String(number).padStart(200, "0")}`);
  for (const policy of [{ env: { set: { A: "é😀" } }, fs: { read } }, "policy.toml"]) {
    assert.equal((await run("echo $A; cat", { shell: true, policy, cwd: "app", input: "in" })).stdout, "é😀\nin");
  }
});

test("what would drop a restriction is an error", async () => {
  const rules = { deny: ["key"] };
  for (const policy of [{ fs: { deny: new Set(["key"]) } }, Promise.resolve({ fs: rules }), { fs: Object.create(rules) }]) {
    await assert.rejects(run("true", { policy }), TypeError);
  }
  for (const options of [rules, { preset: "node" }, { argv0: "a" }, { stdio: [0, 1, 2, "ipc"] }]) assert.throws(() => spawn("true", options), TypeError);
});

test("a refusal is no exit status", async () => {
  assert.equal((await run("exit 125", { shell: true })).status, 125);
  assert.equal((await run("kill $$", { shell: true })).signal, "SIGTERM");
  await assert.rejects(run("true", { policy: { fs: { raed: [] } } }), (error) => error instanceof Refused && error.message.includes("raed"));
  await assert.rejects(run("true", { policy: { name: "n".repeat(2e6) } }), /1 MiB/);
  await assert.rejects(run("absent"), { name: "Refused", status: 127 });
  await assert.rejects(run("true", { cwd: "absent" }), { code: "ENOENT", message: /absent/ });
});

test("an abort, a timeout and too much output end the whole tree", async () => {
  const controller = new AbortController();
  const going = run(DAEMON, { shell: true, write: ".", signal: controller.signal });
  while (!fs.existsSync("ready")) await Promise.race([sleep(10), going]);
  assert.ok(isLocked());
  controller.abort();
  await assert.rejects(going, { name: "AbortError" });
  assert.ok(!isLocked());
  await assert.rejects(run(DAEMON, { shell: true, write: ".", timeout: 200 }), { code: "ETIMEDOUT" });
  assert.ok(!isLocked());
  await assert.rejects(run("yes", { maxBuffer: 1000 }), (error) => error.code === "ENOBUFS" && error.result.stdout.length === 1000);
});

test("spawn streams, and emits denials", async () => {
  const child = spawn("sh", ["-c", "cat key; read go; echo $go >&3"], { stdio: ["pipe", "ignore", "ignore", "pipe"] });
  const [denial] = await once(child, "denial");
  const answer = once(child.stdio[3], "data");
  child.stdin.end("late\n");
  assert.deepEqual([denial.program, ...(await once(child, "close")), String(await answer)], ["cat", 0, null, "late\n"]);
});

test("200 calls at once leave nothing", async () => {
  const [before, numbers] = [leftovers(), Array.from({ length: 200 }, (_, number) => number)];
  const results = await Promise.all(numbers.map((number) => run("echo", [String(number)])));
  assert.deepEqual(results.map((it) => Number(it.stdout)), numbers);
  assert.deepEqual(leftovers(), before);
});
