// node model.js COMMAND AGENT [ARG...]
//
// Runs AGENT beside a scripted model, which asks for the shell command COMMAND and then says
// "finished". The port is fixed because the test has a network namespace to itself.

const { spawn } = require("child_process");
const http = require("http");

const [command, agent, ...args] = process.argv.slice(2);

function anthropic(body) {
  const call = body.includes('"name":"Bash"') && !body.includes('"type":"tool_result"');
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = { id: "m", type: "message", role: "assistant", model: "mock", content: [], usage };
  const [content_block, delta] = call
    ? [
        { type: "tool_use", id: "t", name: "Bash", input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify({ command }) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: "finished" },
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
  const call = { call_id: "c", name: "exec_command", arguments: JSON.stringify({ cmd: command }) };
  const item = body.includes('"type":"function_call_output"')
    ? { type: "message", role: "assistant", content: [{ type: "output_text", text: "finished" }] }
    : { type: "function_call", ...call };
  return [
    { type: "response.created", response: { id: "r" } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id: "r" } },
  ];
}

const scripts = { "/v1/messages": anthropic, "/v1/responses": openai };

async function answer(request, response) {
  const body = Buffer.concat(await request.toArray()).toString();
  const script = scripts[request.url.split("?")[0]];
  if (!script) return response.writeHead(404).end();
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of script(body)) {
    response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
  }
  response.end();
}

http.createServer(answer).listen(8080, "127.0.0.1", () => {
  const child = spawn(agent, args, { stdio: ["ignore", "inherit", "inherit"] });
  child.on("exit", (status) => process.exit(status ?? 1));
});
