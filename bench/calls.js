// Prints a line of seconds for each subject of src/programs.rs.
"use strict";

const execFile = require("node:util").promisify(require("node:child_process").execFile);
const { loader, run } = require("./sandbox_load");

/** @type {(() => Promise<unknown>)[]} */
const subjects = [
  () => execFile(loader, ["--write=.", "true"]),
  () => execFile(loader, ["--report-fd=2", "--explain", "--write=.", "true"]),
  () => run("true", { write: "." }),
  () => run("true", { write: ".", explain: false }),
];

async function main() {
  /** @type {number[][]} */
  const samples = subjects.map(() => []);
  for (let round = 0; round < Number(process.argv[2]); round++) {
    for (const turn of subjects.keys()) {
      const index = (round + turn) % subjects.length;
      const start = performance.now();
      await subjects[index]();
      samples[index].push((performance.now() - start) / 1000);
    }
  }
  samples.forEach((line) => console.log(line.join(" ")));
}

main();
