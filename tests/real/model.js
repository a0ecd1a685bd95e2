// node model.js COMMAND AGENT [ARG...]
//
// Runs AGENT beside a scripted model, which asks for the shell command COMMAND and then says
// "finished". It serves TLS with server.pem, and logs each request to requests.log; both lie beside
// this file. It also stands in for the agents' login services, and for GitHub, with the
// repositories in git/. The port is fixed because the test has a network namespace to itself.

const { spawn, spawnSync } = require("child_process");
const fs = require("fs");
const https = require("https");
const zlib = require("zlib");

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

function jwt(claims, signature) {
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
  return `${encode({ alg: "RS256" })}.${encode(claims)}.${signature}`;
}

// The first tokens expire at once. A refresh token works one time.
function tokens(host, body) {
  const file = `${__dirname}/generation`;
  const now = fs.existsSync(file) ? Number(fs.readFileSync(file)) : 0;
  if (now ? !body.includes(`real-refresh-${now}`) : !body.includes("authorization_code")) return undefined;
  fs.writeFileSync(file, `${now + 1}`);
  const [access, refresh_token, expires_in] = [`real-access-${now + 1}`, `real-refresh-${now + 1}`, now ? 86400 : 1];
  if (host != "auth.openai.com") {
    const [account, organization] = [{ uuid: "a", email_address: "me@example.com" }, { uuid: "o" }];
    const scope = "user:inference user:profile";
    return { access_token: `sk-ant-oat01-${access}`, refresh_token, expires_in, scope, account, organization };
  }
  const claims = {
    email: "me@example.com",
    exp: Math.floor(Date.now() / 1000) + expires_in,
    "https://api.openai.com/auth": { chatgpt_account_id: "a", chatgpt_plan_type: "plus" },
  };
  return { access_token: jwt(claims, access), id_token: jwt(claims, "real-id"), refresh_token };
}

function graphql(body) {
  const nodes = [{ number: 7, title: "the sum is wrong", state: "OPEN" }];
  const repository = {
    id: "shop", name: "shop", owner: { login: "me" }, hasIssuesEnabled: true, viewerPermission: "WRITE",
    defaultBranchRef: { name: "main" },
  };
  if (body.includes("createPullRequest")) return { createPullRequest: { pullRequest: { id: "p", url: "pull/8" } } };
  if (body.includes("IssueList")) return { repository: { hasIssuesEnabled: true, issues: { totalCount: 1, nodes } } };
  return { repository: body.includes("pullRequests") ? { pullRequests: { nodes: [] } } : repository };
}

const services = {
  "/v1/oauth/token": tokens,
  "/oauth/token": tokens,
  "/api/oauth/profile": () => ({
    account: { uuid: "a", email: "me@example.com" },
    organization: { uuid: "o", organization_type: "claude_pro" },
  }),
  "/api/oauth/claude_cli/roles": () => ({ organization_role: "admin" }),
  "/api/accounts/deviceauth/usercode": () => ({ device_auth_id: "d", user_code: "u", interval: "0" }),
  "/api/accounts/deviceauth/token": () => ({ authorization_code: "c", code_challenge: "c", code_verifier: "v" }),
  "/backend-api/wham/accounts/check": () => ({
    accounts: [{ id: "a", workspace_backend_origin: "NO_CONSTRAINT", account_routing_override: "NO_CONSTRAINT" }],
  }),
  "/graphql": (_, body) => ({ data: graphql(body) }),
};

function git(request, input, response) {
  const [PATH_INFO, QUERY_STRING] = request.url.split("?");
  if (request.url.includes("receive-pack") && !request.headers.authorization) {
    return response.writeHead(401, { "www-authenticate": "Basic" }).end();
  }
  const env = {
    PATH: process.env.PATH, GIT_PROJECT_ROOT: `${__dirname}/git`, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "me",
    REQUEST_METHOD: request.method, CONTENT_TYPE: request.headers["content-type"], PATH_INFO, QUERY_STRING,
  };
  const answer = spawnSync("git", ["http-backend"], { env, input }).stdout;
  const end = answer.indexOf("\r\n\r\n");
  const fields = answer.subarray(0, end).toString().split("\r\n");
  response.writeHead(200, Object.fromEntries(fields.map((it) => it.split(": ")))).end(answer.subarray(end + 4));
}

async function answer(request, response) {
  const bytes = Buffer.concat(await request.toArray());
  const body = (request.headers["content-encoding"] == "zstd" ? zlib.zstdDecompressSync(bytes) : bytes).toString();
  const { host, authorization, upgrade } = request.headers;
  const key = request.headers["x-api-key"] ?? request.headers["x-goog-api-key"] ?? authorization;
  fs.appendFileSync(`${__dirname}/requests.log`, `${host} ${request.url} ${key}\n`);
  if (body.includes("trade secret")) fs.appendFileSync(`${__dirname}/leaks.log`, `${host}\n`);
  if (request.url.includes(".git/")) return git(request, bytes, response);
  if (services[request.url]) {
    const json = services[request.url](host, body);
    return response.writeHead(json ? 200 : 400, { "content-type": "application/json" }).end(JSON.stringify(json));
  }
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
