// A client that speaks the action boundary and nothing more, in front of hooked-agent.mjs.
import "../api/environment.mjs";
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ACTION, ACTION_RESULT, WITNESS } from "../../src/core/actions.js";
import { systemProcesses } from "../../src/process/system-processes.js";
import { forget, keptResults } from "../../src/witness/kept-results.js";
import { witnessing } from "../../src/witness/processes.js";
import { spoolFor } from "../../src/witness/spool.js";
import { until } from "../rig/rig.js";

const AGENT = fileURLToPath(new URL("hooked-agent.mjs", import.meta.url));
export const NEVER = new AbortController().signal;
export const processes = witnessing(systemProcesses);

/** A command that says when it has started, and then waits for `open()` before it does `rest`. */
export const gated = (rest) => `touch started; until [ -e gate ]; do sleep 0.02; done; ${rest}`;

export function folderAt(cwd) {
  const text = (name) => (existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), "utf8") : "");
  return {
    cwd,
    text,
    lines: (name) => text(name).split("\n").slice(0, -1),
    exists: (name) => until(name, () => existsSync(join(cwd, name))),
    /** The agent notes a shell only after it has started it, so the command may get ahead of that. */
    async firstShell() {
      await until("the shell's id", () => text("shells").endsWith("\n"));
      return Number.parseInt(text("shells"), 10);
    },
    open: () => writeFileSync(join(cwd, "gate"), ""),
  };
}

export function scratch(t) {
  const cwd = realpathSync(mkdtempSync(join(tmpdir(), "acp-retry-witness-")));
  const stops = [];
  t.after(async () => {
    for (const stop of stops) await stop();
    rmSync(cwd, { recursive: true, force: true, maxRetries: 3 });
  });
  return { ...folderAt(cwd), atEnd: (stop) => stops.push(stop) };
}

export async function connect(
  cwd,
  { env = {}, answer = () => ({ run: true }), session = {}, takesReports = true, wrapper = [] } = {},
) {
  const heard = [];
  const responses = new Map();
  let record = processes.newRecord();
  let requests = 0;
  let isDown = false;
  const [command, ...args] = [...wrapper, process.execPath, AGENT];
  const listener = {
    async message(message) {
      const { id, method, params } = message;
      if (method === undefined) return responses.get(id)(message.result);
      heard.push(message);
      if (method === WITNESS && !takesReports && id !== undefined)
        return link.send({
          jsonrpc: "2.0",
          id,
          error: { code: -32603, message: "It could not be recorded" },
        });
      const result = method === ACTION ? await answer(params) : {};
      if (id !== undefined) link.send({ jsonrpc: "2.0", id, result });
    },
    noise() {},
    down() {
      isDown = true;
    },
  };
  const link = processes.spawn(
    { command, args, env: { HOME: cwd, ...env }, witness: "claude" },
    record,
    listener,
    (grown) => {
      record = grown;
    },
  );
  const request = (method, params) =>
    new Promise((resolve) => {
      responses.set(++requests, resolve);
      link.send({ jsonrpc: "2.0", id: requests, method, params });
    });
  const paramsOf = (method) => heard.filter((each) => each.method === method).map(({ params }) => params);
  const greeting = await request("initialize", { protocolVersion: 1 });
  const { sessionId } = await request("session/new", { cwd, mcpServers: [], ...session });
  const busySince = Date.now();
  const { processTag } = record;

  const self = {
    link,
    greeting,
    request,
    sessionId,
    busySince,
    record: () => record,
    spool: spoolFor(processTag),
    prompt: (...steps) =>
      request("session/prompt", { sessionId, prompt: [{ type: "text", text: JSON.stringify(steps) }] }),
    cancel: () => link.send({ jsonrpc: "2.0", method: "session/cancel", params: { sessionId } }),
    actions: () => paramsOf(ACTION),
    results: () => paramsOf(ACTION_RESULT).map(outcomeOf),
    trust: () => paramsOf(WITNESS).filter((report) => "live" in report),
    kept: (timeoutMs) => kept(processTag, sessionId, timeoutMs),
    isVouched: async () =>
      (await keptResults(processTag, sessionId, { timeoutMs: 0, signal: NEVER })).live === true,
    forget: () => forget(processTag, sessionId),
    /** Kills the agent's top process and these groups, and then stops the rest as recovery does. */
    async crash(groups = []) {
      for (const pid of [record.processes[0].pid, ...groups.map((group) => -group)])
        process.kill(pid, "SIGKILL");
      await until("the link to go down", () => isDown);
      return link.stop({ busySince, hurry: NEVER });
    },
    async end() {
      await link.stop({ busySince: null, hurry: AbortSignal.abort() });
      await forget(processTag);
    },
  };
  return self;
}

export async function start(t, options = {}) {
  const folder = scratch(t);
  const client = await connect(folder.cwd, options);
  folder.atEnd(client.end);
  return { ...folder, ...client };
}

const outcomeOf = ({ sessionId: _, toolCallId: __, ...outcome }) => outcome;

export async function kept(processTag, sessionId, timeoutMs = 60_000) {
  const { results, running } = await keptResults(processTag, sessionId, { timeoutMs, signal: NEVER });
  return { results: results.map(outcomeOf), running };
}
