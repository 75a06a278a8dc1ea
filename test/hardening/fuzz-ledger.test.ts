import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { withLedger } from "../../src/index.js";
import { meta } from "../rig/raw-client.js";
import { rig } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { endOf, pair } from "./ends.js";
import { picks, runs } from "./mutants.js";
import { agentSamples, clientSamples, text } from "./samples.js";
import { willingAgent } from "./willing-agent.mjs";

const WILLING = fileURLToPath(new URL("willing-agent.mjs", import.meta.url));
let made = 0;

/** Sends the messages, and then shows that the ledger still serves their session, and ran no key twice. */
async function survives(client, protocolVersion, pick, ran) {
  const tag = `run${++made}-`;
  await client.request("hello", "initialize", { protocolVersion });
  const { sessionId } = (await client.request("new", "session/new", { cwd: "/" })).result;
  for (const message of pick(clientSamples(sessionId, tag))) client.write(message);

  const status = await client.request("status", "_acp-retry/status", {
    sessionId,
    key: `${tag}a`,
    attempt: 9,
  });
  const last = (await client.request("again", "session/new", { cwd: "/" })).result.sessionId;
  const params = { sessionId: last, prompt: [text("last")], ...meta({ key: tag, attempt: 1 }) };
  assert.ok((await client.request("last", "session/prompt", params)).result);

  const keys = ran()
    .filter((each) => each?.sessionId === sessionId)
    .map((each) => each._meta?.["acp-retry"]?.key)
    .filter((key) => key !== undefined);
  assert.deepEqual(keys, [...new Set(keys)], "a key ran twice");
  assert.equal(keys.includes(`${tag}a`), status.result.state !== "absent", "the status is untrue");
}

function ledgered(db, protocolVersion, chatter) {
  const [near, far] = pair();
  const ran = [];
  const receive = willingAgent({
    send: (m) => agent.write(m),
    ran: (p) => ran.push(p),
    protocolVersion,
    chatter,
  });
  const agent = endOf(withLedger(far, { db }), receive);
  return { client: endOf(near), agent, ran };
}

/** An idle connection keeps it open between runs. */
function openLedger(t) {
  t.after(() => keeper.client.close().then(() => keeper.agent.ended));
  const db = rig(t).books.path("ledger.db");
  const keeper = ledgered(db, 1);
  return db;
}

for (const protocol of [1, 2]) {
  test(`withLedger runs no key twice, and goes on, whatever a v${protocol} client sends`, async (t) => {
    const db = openLedger(t);
    const property = fc.asyncProperty(picks, async (pick) => {
      const { client, agent, ran } = ledgered(db, protocol);
      await survives(client, protocol, pick, () => ran).finally(client.close);
      await agent.ended;
    });
    await fc.assert(property, runs(80));
  });

  test(`withLedger records a turn, and replays its answer, whatever a v${protocol} agent says in it`, async (t) => {
    const db = openLedger(t);
    const property = fc.asyncProperty(picks, async (pick) => {
      const { client, agent, ran } = ledgered(db, protocol, (id) => pick(agentSamples(id)));
      await client.request("hello", "initialize", { protocolVersion: protocol });
      const key = `run${++made}`;
      const ask = (attempt) =>
        client.request(`ask ${attempt}`, "session/prompt", {
          sessionId: key,
          prompt: [],
          ...meta({ key, attempt }),
        });
      const [first, second] = [await ask(1), await ask(2)];
      await client.close();
      await agent.ended;
      assert.ok(first.result);
      assert.deepEqual([second.result, ran.length], [first.result, 1]);
    });
    await fc.assert(property, runs(60));
  });
}

test("one server runs no key twice, and goes on, whatever its clients send", async (t) => {
  const r = rig(t);
  r.target = ["--", process.execPath, WILLING, r.folder];
  const server = await serve(r);
  const property = fc.asyncProperty(picks, async (pick) => {
    const client = endOf(await server.dial());
    await survives(client, 1, pick, r.effects).finally(client.close);
  });
  await fc.assert(property, runs(30));
  assert.deepEqual([server.child.exitCode, server.output.stderr], [null, ""]);
});
