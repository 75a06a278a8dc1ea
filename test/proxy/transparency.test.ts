import assert from "node:assert/strict";
import { it } from "node:test";
import { setImmediate as nextTick } from "node:timers/promises";
import fc from "fast-check";
import { withRetry } from "../../src/index.js";

const TO_AGENT = [
  "session/prompt",
  "session/prompt",
  "session/set_mode",
  "session/list",
  "_vendor/ping",
  "unheard/of",
];
const TO_CLIENT = [
  "session/request_permission",
  "fs/write_text_file",
  "fs/read_text_file",
  "terminal/create",
  "_vendor/ask",
];
const UPDATES = ["agent_message_chunk", "tool_call_update", "usage_update", "_vendor_update"];

const json = fc.jsonValue({ maxDepth: 2 }).map((value) => JSON.parse(JSON.stringify(value)));
const step = fc.record({
  from: fc.constantFrom("client", "agent"),
  kind: fc.constantFrom("request", "request", "notify", "answer", "answer", "refuse", "cancel"),
  pick: fc.nat(59),
  id: fc.oneof(
    fc.integer({ min: -1, max: 3 }),
    fc.string({ maxLength: 3 }),
    fc.constantFrom("acp-retry:1", 1.5, null),
  ),
  extra: json,
  /** Whether the other side gets a moment to take it before the next step. */
  pauses: fc.boolean(),
});

function endOf({ readable, writable }) {
  const writer = writable.getWriter();
  const end = { sent: [], got: [], close: () => writer.close().catch(() => {}) };
  end.send = (fields) => {
    end.sent.push({ jsonrpc: "2.0", ...fields });
    void writer.write(structuredClone(end.sent.at(-1)));
  };
  void readable
    .pipeTo(new WritableStream({ write: (message) => void end.got.push(message) }))
    .catch(() => {});
  return end;
}

/** The requests in `asked` that `answers` has no answer to. */
function openAmong(asked, answers) {
  const open = asked.filter((message) => "method" in message && "id" in message);
  for (const { id } of answers.filter((message) => !("method" in message))) {
    open.splice(
      open.findIndex((request) => request.id === id),
      1,
    );
  }
  return open;
}

function messageFor({ from, kind, pick, id, extra }, end, protocol) {
  const choose = (list) => list[pick % list.length];
  const params = { sessionId: choose(["s1", "s2", "unknown"]), extra, _meta: { theirs: extra } };
  const [mine, theirs] = [openAmong(end.sent, end.got), openAmong(end.got, end.sent)];
  if (kind === "request") {
    if (mine.some((request) => request.id === id)) return null;
    const method = choose(from === "client" ? TO_AGENT : TO_CLIENT);
    return { id, method, params: { ...params, prompt: [{ type: "text", text: "hi" }] } };
  }
  if (kind === "cancel")
    return mine.length === 0 ? null : { method: "$/cancel_request", params: { requestId: choose(mine).id } };
  if (kind === "notify" && from === "client")
    return { method: choose(["session/cancel", "_vendor/note"]), params };
  if (kind === "notify") {
    const states = protocol === 2 ? [{ state: "running" }, { state: "idle", stopReason: "end_turn" }] : [];
    const updates = [
      ...UPDATES.map((sessionUpdate) => ({
        sessionUpdate,
        toolCallId: "t",
        content: { type: "text", text: "x" },
      })),
      ...states.map((state) => ({ sessionUpdate: "state_update", ...state })),
    ];
    return { method: "session/update", params: { ...params, update: updates[(pick >> 2) % updates.length] } };
  }
  const request = choose(theirs);
  if (request === undefined) return null;
  // An error for a prompt is a fault, and gets a verdict.
  if (kind === "refuse" && request.method !== "session/prompt")
    return { id: request.id, error: { code: -32603, message: "no", data: extra } };
  const stopReason = choose(["end_turn", "max_tokens", "cancelled", "_theirs"]);
  return {
    id: request.id,
    result: { ...(protocol === 1 ? { stopReason } : { messageId: "m" }), _meta: { theirs: extra } },
  };
}

async function play(protocol, steps) {
  const [up, down] = [new TransformStream(), new TransformStream()];
  const agent = endOf({ readable: up.readable, writable: down.writable });
  const client = endOf(
    withRetry(() => ({ readable: down.readable, writable: up.writable }), { onWarning() {} }),
  );
  const settle = async () => {
    for (let tick = 0; tick < 200; tick++) {
      await nextTick();
      if (agent.got.length >= client.sent.length && client.got.length >= agent.sent.length) return;
    }
  };
  const exchange = async (id, method, params, result) => {
    client.send({ id, method, params });
    await settle();
    agent.send({ id, result });
    await settle();
  };
  const field = protocol === 1 ? "clientCapabilities" : "capabilities";
  const info = { name: "agent", version: "1" };
  await exchange(
    "hello",
    "initialize",
    { protocolVersion: protocol, [field]: { _meta: { theirs: 1 } } },
    { protocolVersion: protocol, info, capabilities: { session: {} } },
  );
  for (const sessionId of ["s1", "s2"])
    await exchange(0, "session/new", { cwd: "/", mcpServers: [] }, { sessionId });
  for (const each of steps) {
    const end = each.from === "client" ? client : agent;
    const message = messageFor(each, end, protocol);
    if (message !== null) end.send(message);
    if (each.pauses) await settle();
  }
  await settle();
  const [atAgent, atClient] = structuredClone([agent.got, client.got]);
  await Promise.all([agent.close(), client.close()]);
  assert.deepEqual(atAgent[0].params[field]._meta, { theirs: 1, "acp-retry": { version: 1 } });
  delete atAgent[0].params[field]._meta["acp-retry"];
  assert.deepEqual(atAgent, client.sent);
  assert.deepEqual(atClient, agent.sent);
}

for (const protocol of [1, 2]) {
  it(`with no fault, every sequence of messages comes out as it went in, on v${protocol}`, async () => {
    const steps = fc.array(step, { maxLength: 40, size: "max" });
    await fc.assert(
      fc.asyncProperty(steps, (each) => play(protocol, each)),
      { seed: 5, numRuns: 150 },
    );
  });
}
