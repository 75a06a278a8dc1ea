import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { meta, rawClient } from "../rig/raw-client.js";
import { rig } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

const KEYED = meta({ key: "the session" });

/** A new server, whose agent has not yet loaded a session with one turn in it. */
async function afterRestart(t) {
  const r = rig(t, { lateReplayMs: 120, second: [["delay:500", "say"]] });
  const old = await serve(r);
  const client = await rawClient(await old.dial());
  const sessionId = await client.newSession(KEYED);
  await client.prompt(sessionId, "first");
  old.child.kill("SIGKILL");
  await old.done;
  const server = await serve(r);
  return { sessionId, connect: async () => rawClient(await server.dial()) };
}

describe("a replay that follows the agent's response stays out of the next answer", {
  concurrency: 2,
}, () => {
  it("of a client that attaches", async (t) => {
    const { sessionId, connect } = await afterRestart(t);
    const [loader, client] = [await connect(), await connect()];
    const params = { sessionId, cwd: "/", mcpServers: [], ...meta({ attach: true }) };
    await loader.request("session/load", params);
    const { result } = await client.request("session/load", params);
    assert.equal(result._meta["acp-retry"].attached, true);
    await client.prompt(sessionId, "second");
    assert.deepEqual([loader.text(), client.text()], ["did first", "did second"]);
  });

  it("of a client that repeats a keyed session/new", async (t) => {
    const { sessionId, connect } = await afterRestart(t);
    const client = await connect();
    assert.equal(await client.newSession(KEYED), sessionId);
    await client.prompt(sessionId, "second");
    assert.equal(client.text(), "did second");
  });
});
