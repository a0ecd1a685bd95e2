// Runs a command inside limits that the kernel enforces.
"use strict";

const childProcess = require("node:child_process");
const { EventEmitter, errorMonitor } = require("node:events");
const path = require("node:path");

/** The loader that this package carries. */
const loader = path.join(__dirname, "sandbox-load");

const FLAGS = /** @type {const} */ ({ presets: "--preset", read: "--read", write: "--write", execute: "--execute", connect: "--connect" });
const OF_CHILD_PROCESS = ["cwd", "env", "detached", "uid", "gid", "signal", "timeout", "killSignal", "windowsHide", "windowsVerbatimArguments"];
const MAX_BUFFER = 64 << 20;

/**
 * What a command may do. Paths are taken literally, and are relative to `cwd`.
 * @typedef {object} Limits
 * @property {Record<string, unknown> | string} [policy] The keys of a policy, or the path of its file.
 * @property {string | readonly string[]} [presets]
 * @property {string | readonly string[]} [read]
 * @property {string | readonly string[]} [write]
 * @property {string | readonly string[]} [execute]
 * @property {string | readonly string[]} [connect]
 * @property {boolean} [explain] With `false`, files are quicker, and only the gateway's denials are seen, if the policy allows any host.
 */

/**
 * An access that the policy does not allow.
 * @typedef {object} Denial
 * @property {string | null} program
 * @property {string} operation
 * @property {string} target
 * @property {string} reason
 * @property {string | null} add The line of policy that would allow it.
 * @property {boolean} credential Whether that line would expose a credential.
 */

/**
 * It grows while the command runs.
 * @typedef {object} Report
 * @property {Denial[]} denials
 * @property {string[]} warnings
 * @property {string | null} error Why the loader has ended the command, if it has.
 * @property {boolean} started
 */

/** @typedef {Limits & childProcess.SpawnOptions} SpawnOptions */
/** @typedef {childProcess.ChildProcess & { report: Report }} Process */

/**
 * @template {BufferEncoding | "buffer"} E
 * @typedef {Omit<SpawnOptions, "stdio"> & { input?: string | Uint8Array, encoding?: E, maxBuffer?: number }} RunOptions
 */

/**
 * @template Text
 * @typedef {Report & { status: number | null, signal: NodeJS.Signals | null, stdout: Text, stderr: Text }} Result
 */

/** The command was not started. */
class Refused extends Error {
  /**
   * @param {string} message The cause.
   * @param {number} status 127 if it was not found, 126 if it cannot run, and otherwise 125.
   */
  constructor(message, status) {
    super(message);
    this.name = "Refused";
    this.status = status;
  }
}

/**
 * As in `child_process`. The process also emits `start`, `denial` and `warning`, and a refusal as `error`.
 * `kill("SIGKILL")`, `timeout` and `signal` end all that the command has started, and `close` comes after that.
 * @param {string} command
 * @param {readonly string[] | SpawnOptions} [args]
 * @param {SpawnOptions} [options]
 * @returns {Process}
 */
function spawn(command, args = [], options = {}) {
  if (!isList(args)) return spawn(command, [], args);
  const { policy = {}, explain = true, shell, stdio = "pipe", ...rest } = options;
  // It may have been meant to restrict something.
  const unknown = Object.entries(rest).find(([name, value]) => value !== undefined && !Object.hasOwn(FLAGS, name) && !OF_CHILD_PROCESS.includes(name))?.[0];
  if (unknown) throw new TypeError(`the option ${unknown} is not supported; the limits are policy, ${Object.keys(FLAGS).join(", ")}`);
  if (stdio.includes("ipc")) throw new TypeError("an IPC channel is not supported; use a pipe");
  const text = typeof policy === "string" ? "" : JSON.stringify(policy, plain);
  const streams = typeof stdio === "string" ? [stdio, stdio, stdio] : [stdio[0], stdio[1], stdio[2], ...stdio.slice(3)];
  const [reportFd, policyFd] = [streams.length, streams.length + 1];
  const words = [
    `--report-fd=${reportFd}`,
    `--policy=${typeof policy === "string" ? path.resolve(policy) : `/dev/fd/${policyFd}`}`,
    ...Object.entries(FLAGS).flatMap(([name, flag]) => [options[/** @type {keyof FLAGS} */ (name)] ?? []].flat().map((it) => `${flag}=${it}`)),
    ...streams.flatMap((kind, fd) => (fd > 2 && (kind ?? "ignore") !== "ignore" ? [`--keep-fd=${fd}`] : [])),
    ...(explain ? ["--explain"] : []),
    "--",
    ...(shell ? [shell === true ? "/bin/sh" : shell, "-c", [command, ...args].join(" ")] : [command, ...args]),
  ];
  const started = childProcess.spawn(loader, words, { killSignal: "SIGKILL", ...rest, stdio: [...streams, "pipe", "pipe"] });
  const child = Object.assign(started, { report: { denials: [], warnings: [], error: null, started: false } });
  // Without a process, Node emits the error.
  if (child.pid === undefined) {
    EventEmitter.prototype.on.call(child, errorMonitor, (error) => (error.message += `, in the directory ${rest.cwd ?? "."}`));
    return child;
  }
  const [report, source] = /** @type {import("node:net").Socket[]} */ (child.stdio.slice(reportFd));
  // A loader that has stopped reading says why.
  source.on("error", () => {}).end(text);
  follow(child, report);
  return child;
}

/**
 * @param {unknown} value
 * @returns {value is readonly string[]}
 */
function isList(value) {
  return Array.isArray(value);
}

/**
 * JSON would turn a set or a promise into `{}`, and so drop its rules.
 * @param {string} key
 * @param {unknown} value
 */
function plain(key, value) {
  const isObject = value !== null && typeof value === "object" && !Array.isArray(value);
  const parent = isObject ? Object.getPrototypeOf(value) : null;
  // `Object.prototype`, of whichever realm, has no prototype itself and nothing to inherit.
  const isPlain = parent ? Object.getPrototypeOf(parent) === null && Object.keys(parent).length === 0 : typeof value !== "function";
  if (!isPlain) throw new TypeError(`a policy is plain data, and ${key || "this one"} is not`);
  return value;
}

/**
 * @param {Process} child
 * @param {import("node:net").Socket} lines
 */
function follow(child, lines) {
  const { report } = child;
  /** @type {{ message: string, status: number }[]} */
  const refusals = [];
  let unfinished = "";
  lines.setEncoding("utf8").on("data", (chunk) => {
    const whole = (unfinished + chunk).split("\n");
    unfinished = whole.pop() ?? "";
    for (const { event, ...fields } of whole.map((line) => JSON.parse(line))) {
      if (event === "refusal") refusals.push(fields);
      if (event === "exit") report.error = fields.error;
      if (event === "start") child.emit(event, (report.started = true));
      if (event === "denial") child.emit(event, report.denials[report.denials.push(fields) - 1]);
      if (event === "warning") child.emit(event, report.warnings[report.warnings.push(fields.message) - 1]);
    }
  });
  lines.on("end", () => {
    if (report.started || child.killed) return;
    const cause = refusals.map((it) => it.message).join("\n") || "the loader ended before the command started";
    child.emit("error", new Refused(cause, refusals[0]?.status ?? 125));
  });
}

/**
 * Runs a command to its end, whatever its status. It rejects with `Refused`, or with an error that has the `result` so far
 * and the `code` ETIMEDOUT, ABORT_ERR or ENOBUFS. Either way, no process of the command is left.
 * @template {BufferEncoding | "buffer"} [E="utf8"]
 * @param {string} command
 * @param {readonly string[] | RunOptions<E>} [args]
 * @param {RunOptions<E>} [options]
 * @returns {Promise<Result<E extends "buffer" ? Buffer : string>>}
 */
function run(command, args = [], options = {}) {
  if (!isList(args)) return run(command, [], args);
  const { input, encoding = "utf8", maxBuffer = MAX_BUFFER, timeout, ...rest } = options;
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, { ...rest, stdio: [input === undefined ? "ignore" : "pipe", "pipe", "pipe"] });
    /** @type {Error | undefined} */
    let failure;
    const end = (/** @type {string} */ code, /** @type {string} */ message) => {
      failure ??= Object.assign(new Error(message), { code });
      child.kill("SIGKILL");
    };
    const timer = timeout ? setTimeout(end, timeout, "ETIMEDOUT", `${command} took more than ${timeout} ms`) : undefined;
    let size = 0;
    const chunks = [child.stdout, child.stderr].map((stream) => {
      /** @type {Buffer[]} */
      const kept = [];
      stream?.on("data", (chunk) => {
        if (size < maxBuffer) kept.push(chunk.subarray(0, maxBuffer - size));
        if ((size += chunk.length) > maxBuffer) end("ENOBUFS", `${command} wrote more than ${maxBuffer} bytes`);
      });
      return kept;
    });
    // A command need not read its input.
    child.stdin?.on("error", () => {}).end(input);
    child.on("error", (error) => (failure ??= error));
    child.on("close", (status, signal) => {
      clearTimeout(timer);
      const [stdout, stderr] = chunks.map((it) => Buffer.concat(it)).map((it) => (encoding === "buffer" ? it : it.toString(encoding)));
      const result = /** @type {Result<any>} */ ({ ...child.report, status, signal, stdout, stderr });
      if (failure) reject(Object.assign(failure, { result }));
      else resolve(result);
    });
  });
}

module.exports = { Refused, loader, run, spawn };
