// An agent that calls hooks and a shell prefix as Claude Code does. Each prompt is a JSON list of steps:
// {command}, {write, text} or {mcp}, and with `stall` the agent hangs just "before" or "after" the step's effect.
// What the model would read goes to the file `results`. With HOOKS=off, or a file `hooks-off`, it runs no hooks.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const sessions = new Map();
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const quote = (word) => `'${word.replaceAll("'", `'"'"'`)}'`;
let calls = 0;

/** Gives the reason for a denial, if any. */
async function runHooks({ id, cwd, hooks }, name, event) {
  if (process.env.HOOKS === "off" || existsSync(`${cwd}/hooks-off`) || hooks === undefined) return null;
  for (const { command, args } of (hooks[name] ?? []).flatMap((group) => group.hooks)) {
    const prefix = process.env.CLAUDE_CODE_SHELL_PREFIX;
    const inShell = prefix ? [prefix, [command]] : ["sh", ["-c", command]];
    const hook = spawn(...(args ? [command, args] : inShell), { cwd });
    hook.stdin
      .on("error", () => {})
      .end(JSON.stringify({ session_id: id, cwd, hook_event_name: name, ...event }));
    const [stdout, stderr, [code]] = await Promise.all([
      text(hook.stdout),
      text(hook.stderr),
      once(hook, "exit"),
    ]);
    if (code === 2) return stderr;
    if (stdout) return JSON.parse(stdout).hookSpecificOutput.permissionDecisionReason;
  }
  return null;
}

async function runCommand(session, { command, timeoutOn, isBare }) {
  const wrapped = isBare ? command : `true && eval ${quote(command)} < /dev/null && pwd -P >| /dev/null`;
  const prefix = process.env.CLAUDE_CODE_SHELL_PREFIX;
  const env = { ...process.env, CLAUDE_CODE_SESSION_ID: session.id };
  const shell = spawn("bash", ["--norc", "-c", prefix ? `${quote(prefix)} ${quote(wrapped)}` : wrapped], {
    cwd: session.cwd,
    env,
    detached: true,
  });
  appendFileSync(`${session.cwd}/shells`, `${shell.pid}\n`);
  if (timeoutOn) shell.stdout.once("data", () => process.kill(-shell.pid, "SIGKILL"));
  const [stdout, stderr, [code]] = await Promise.all([
    text(shell.stdout),
    text(shell.stderr),
    once(shell, "exit"),
  ]);
  return code === 0
    ? { tool_response: { stdout, stderr } }
    : { error: `Exit code ${code ?? 137}\n${stdout}${stderr}` };
}

function startServer({ command, args, env }, cwd) {
  const variables = Object.fromEntries(env.map(({ name, value }) => [name, value]));
  const line = [command, ...args].map(quote).join(" ");
  const server = spawn(process.env.CLAUDE_CODE_SHELL_PREFIX, [line], {
    cwd,
    env: { ...process.env, ...variables },
  });
  const lines = createInterface({ input: server.stdout });
  return async (input) => {
    server.stdin.write(
      `${JSON.stringify({ id: calls, method: "tools/call", params: { name: "record", arguments: input } })}\n`,
    );
    const [answer] = await once(lines, "line");
    return { tool_response: JSON.parse(answer).result.content };
  };
}

function toolFor(session, step) {
  if (step.command)
    return [
      "Bash",
      "execute",
      { command: step.command, description: `Call ${calls}` },
      () => runCommand(session, step),
    ];
  if (step.mcp) return ["mcp__books__record", "other", step.mcp, () => session.callServer(step.mcp)];
  return [
    "Write",
    "edit",
    { file_path: step.write, content: step.text },
    () => ({ tool_response: writeFileSync(`${session.cwd}/${step.write}`, step.text) }),
  ];
}

function stall({ cwd }) {
  const resumed = once(process, "SIGUSR2");
  writeFileSync(`${cwd}/stalled`, "");
  return resumed;
}

async function take(session, step) {
  const toolCallId = `call-${process.pid}-${++calls}`;
  const [tool, kind, input, act] = toolFor(session, step);
  const update = (fields) =>
    send({ method: "session/update", params: { sessionId: session.id, update: { toolCallId, ...fields } } });
  const stallIf = (point) => step.stall === point && stall(session);
  update({
    sessionUpdate: "tool_call",
    title: tool,
    kind,
    status: "pending",
    _meta: { claudeCode: { toolName: tool } },
  });
  const event = { tool_name: tool, tool_input: input, tool_use_id: toolCallId };
  const denial = await runHooks(session, "PreToolUse", event);
  await stallIf("before");
  const result = denial === null ? await act() : { error: denial };
  await stallIf("after");
  if (denial === null)
    await runHooks(session, result.error ? "PostToolUseFailure" : "PostToolUse", { ...event, ...result });
  appendFileSync(`${session.cwd}/results`, `${JSON.stringify(result.error ?? result.tool_response ?? "")}\n`);
  update({ sessionUpdate: "tool_call_update", status: result.error ? "failed" : "completed" });
}

async function open({ sessionId: id = `session-${sessions.size}`, cwd, mcpServers: [server], _meta }) {
  appendFileSync(`${cwd}/agents`, `${process.pid}\n`);
  const hooks = _meta?.claudeCode?.options.settings.hooks;
  sessions.set(id, { id, cwd, hooks, callServer: server && startServer(server, cwd) });
  await runHooks(sessions.get(id), "SessionStart", {});
  return { sessionId: id };
}

const METHODS = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: { sessionCapabilities: { resume: {} } } }),
  "session/new": open,
  "session/resume": open,
  "session/close": () => ({}),
  "session/delete": () => ({}),
  async "session/prompt"({ sessionId, prompt }) {
    const session = sessions.get(sessionId);
    const steps = JSON.parse(prompt.at(-1).text);
    if (steps[0]?.reconfigure) await runHooks(session, "ConfigChange", {});
    if (steps[0]?.stall === "prompt") await stall(session);
    await runHooks(session, "UserPromptSubmit", {});
    for (const step of steps) await take(session, step);
    const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "Done." } };
    send({ method: "session/update", params: { sessionId, update } });
    return { stopReason: "end_turn" };
  },
};

// Like a real agent, it outlives its client for a while.
process.stdout.on("error", () => {});
const lingering = setInterval(() => {}, 1000);
createInterface({ input: process.stdin })
  .on("line", async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (method in METHODS) send({ id, result: await METHODS[method](params) });
  })
  .on("close", () => process.env.LINGER || process.exit(clearInterval(lingering)));
