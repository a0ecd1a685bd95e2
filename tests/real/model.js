// node model.js COMMAND AGENT [ARG...]
//
// Runs AGENT beside a scripted model, which asks for the shell command COMMAND and then says
// "finished". It serves TLS with server.pem, and logs each request to requests.log; both lie beside
// this file. The port is fixed because the test has a network namespace to itself.

const { spawn } = require("child_process");
const fs = require("fs");
const https = require("https");

const [command, agent, ...args] = process.argv.slice(2);

function anthropic(body) {
  const name = body.match(/"name":\s*"([Bb]ash)"/)?.[1];
  const call = name && !body.includes('"tool_result"');
  // aider has no tools: it takes whole files from the text, and then runs its test command.
  const text = body.includes("*file listing*") ? "note\n```\nfinished\n```\n" : "finished";
  const input = { command, description: "work" };
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = { id: "m", type: "message", role: "assistant", model: "mock", content: [], usage };
  const [content_block, delta] = call
    ? [
        { type: "tool_use", id: "t", name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(input) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text },
      ];
  return [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

function openai(body) {
  const input = { cmd: command, yield_time_ms: 30000 };
  const item = body.includes('"type":"function_call_output"')
    ? { type: "message", role: "assistant", content: [{ type: "output_text", text: "finished" }] }
    : { type: "function_call", call_id: "c", name: "exec_command", arguments: JSON.stringify(input) };
  return [
    { type: "response.created", response: { id: "r" } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id: "r" } },
  ];
}

function google(body) {
  const name = body.match(/"name":\s*"(run_shell_command|bash)"/)?.[1];
  const text = body.includes("*file listing*") ? "note\n```\nfinished\n```\n" : "finished";
  const part =
    !name || body.includes('"functionResponse"')
      ? { text }
      : { functionCall: { name, args: { command, description: "work" } } };
  return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
}

const scripts = { messages: anthropic, responses: openai, streamGenerateContent: google };

async function answer(request, response) {
  const body = Buffer.concat(await request.toArray()).toString();
  const { host, authorization, upgrade } = request.headers;
  const key = request.headers["x-api-key"] ?? request.headers["x-goog-api-key"] ?? authorization;
  fs.appendFileSync(`${__dirname}/requests.log`, `${host} ${request.url} ${key}\n`);
  const script = scripts[request.url.split("?")[0].split(/[/:]/).pop()];
  // On 426, Codex gives up its WebSocket at once.
  if (upgrade || !script) return response.writeHead(upgrade ? 426 : 404).end();
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of script(body)) {
    if (event.type) response.write(`event: ${event.type}\n`);
    response.write(`data: ${JSON.stringify(event)}\n\n`);
  }
  response.end();
}

const pem = fs.readFileSync(`${__dirname}/server.pem`);
https.createServer({ key: pem, cert: pem }, answer).listen(443, "127.0.0.1", () => {
  const child = spawn(agent, args, { stdio: ["ignore", "inherit", "inherit"] });
  child.on("exit", (status) => process.exit(status ?? 1));
});
