// The limits on a `Stream`, whose messages come already parsed.
import assert from "node:assert/strict";
import { test } from "node:test";
import { openOutbox, verdictOf, withLedger, withRetry } from "../../src/index.js";
import { OPEN_REQUESTS } from "../../src/rpc/limits.js";
import { meta } from "../rig/raw-client.js";
import { assertHas, rig } from "../rig/rig.js";
import { endOf, pair, soon } from "./ends.js";
import { nested } from "./mutants.js";
import { text, update } from "./samples.js";
import { willingAgent } from "./willing-agent.mjs";

const DEEP = JSON.parse(nested(100_000));
const prompt = (extra = {}) => ({
  sessionId: "s",
  prompt: [text("go")],
  ...meta({ key: "k", attempt: 1 }),
  ...extra,
});
const refusals = ({ seen }) => seen.filter(({ error }) => /Over 4096 requests/.test(error?.message));
const pastTheLimit = (send) => Array.from({ length: OPEN_REQUESTS + 2 }, (_, n) => send(`r${n}`));

/** An agent that opens the session "s", and leaves each prompt and each `_slow` to `onWork`. */
function agentOn(stream, onWork) {
  const rest = willingAgent({ send: (message) => agent.write(message), ran: () => {} });
  const agent = endOf(stream, (message) => {
    if (message.method === "session/new") agent.send({ id: message.id, result: { sessionId: "s" } });
    else if (["session/prompt", "_slow"].includes(message.method)) onWork(agent, message);
    else rest(message);
  });
  void agent.ended.then(agent.close);
  return agent;
}

async function opened(t, kind, onWork = (_agent, _request) => {}) {
  const [near, far] = pair();
  t.after(() => Promise.all([client.close(), agent.close()]));
  const agent = agentOn(
    kind === "withLedger" ? withLedger(far, { db: rig(t).books.path("ledger.db") }) : far,
    onWork,
  );
  const client = endOf(kind === "withLedger" ? near : withRetry(() => near, { onWarning: () => {} }));
  await client.request("hello", "initialize", { protocolVersion: 1 });
  await client.request("new", "session/new", { cwd: "/" });
  return { client, agent, ours: kind === "withLedger" ? prompt() : prompt({ _meta: undefined }) };
}

function askPastTheLimit(agent) {
  const params = { sessionId: "s", toolCall: { toolCallId: "t" }, options: [] };
  pastTheLimit((id) => agent.send({ id, method: "session/request_permission", params }));
}

for (const kind of ["withLedger", "withRetry"]) {
  test(`${kind} hangs up on a client whose prompt is nested too deep, and passes none of it on`, async (t) => {
    const { client, agent, ours } = await opened(t, kind);
    assert.equal(await client.request("go", "session/prompt", { ...ours, prompt: DEEP }), undefined);
    assert.ok(agent.seen.every(({ method }) => method !== "session/prompt"));
  });

  test(`${kind} fails a turn as too large, and not as safe, when the agent nests too deep`, async (t) => {
    const { client, ours } = await opened(t, kind, (agent) => agent.write(update("s", DEEP)));
    const { verdict, cause } = verdictOf((await client.request("go", "session/prompt", ours)).error);
    assert.deepEqual([cause, verdict === "safe-to-resend"], ["too-large", false]);
  });

  test(`${kind} refuses a client's requests past the limit, until some are answered`, async (t) => {
    const { client, agent } = await opened(t, kind);
    pastTheLimit((id) => client.send({ id, method: "_slow" }));
    await soon("the refusals", () => refusals(client).length === 2);
    agent.send({ id: "r0", result: {} });
    await soon("the answer", () => client.seen.some(({ id }) => id === "r0"));
    assert.ok((await client.request("more", "_quick")).result);
    assert.equal(agent.seen.filter(({ method }) => method === "_slow").length, OPEN_REQUESTS);
  });

  test(`${kind} refuses an agent's requests past the limit`, async (t) => {
    const { client, agent, ours } = await opened(t, kind, askPastTheLimit);
    client.send({ id: "go", method: "session/prompt", params: ours });
    await soon("the refusals", () => refusals(agent).length === 2);
    assert.deepEqual(
      refusals(agent).map(({ id }) => id),
      ["r4096", "r4097"],
    );
  });
}

test("an outbox refuses an agent's requests past the limit, and then holds at a message nested too deep", async () => {
  const [near, far] = pair();
  const params = { sessionId: "s", path: "/a" };
  const agent = agentOn(far, () =>
    pastTheLimit((id) => agent.send({ id, method: "fs/read_text_file", params })),
  );
  const fs = { readTextFile: () => new Promise(() => {}) };
  const outbox = await openOutbox({ db: ":memory:", agent: () => near, fs, onWarning: () => {} });
  await outbox.send({ key: "k", prompt: "go" });
  await soon("the refusals", () => refusals(agent).length === 2);
  agent.write(update("s", DEEP));
  assertHas(await outbox.settled("k").finally(() => outbox.close()), { cause: "too-large", attempts: 1 });
});
