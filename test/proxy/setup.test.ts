import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { stopReasonOf, verdictIn } from "../rig/raw-client.js";
import { rig } from "../rig/rig.js";
import { editor, statefulRig } from "./editor.js";

const provider = (providerId, baseUrl) => ({ providerId, apiType: "openai", baseUrl });
const gateway = (baseUrl) => ({ methodId: "gateway", _meta: { gateway: { baseUrl } } });

async function open(t) {
  const r = statefulRig(t);
  const e = await editor(r);
  return { r, e, sessionId: await e.newSession(), reports: () => r.books.lines("reports") };
}

describe("after a restart the proxy", { concurrency: 2 }, () => {
  it("restores each provider, a gateway behind a later login, and each session's own model", async (t) => {
    const { r, e, sessionId, reports } = await open(t);
    const other = await e.newSession();
    r.books.add("refused", "typo");
    for (const baseUrl of ["old", "new", "typo"]) await e.request("providers/set", provider("main", baseUrl));
    await e.request("providers/set", provider("spare", "spare"));
    await e.request("providers/disable", { providerId: "spare" });
    await e.request("authenticate", gateway("company"));
    await e.request("authenticate", { methodId: "key" });
    await e.request("session/set_model", { sessionId, modelId: "small" });
    const fork = (await e.request("session/fork", { sessionId, cwd: "/" })).result.sessionId;
    await e.type(sessionId, "die");
    for (const id of [sessionId, other, fork]) await e.type(id, "report");
    const state = { providers: { main: "new", spare: "disabled" }, gateway: "company" };
    assert.deepEqual(
      reports(),
      ["small", null, "small"].map((model) => ({ ...state, model })),
    );
  });

  it("does not log in again after a logout", async (t) => {
    const { e, sessionId, reports } = await open(t);
    await e.request("authenticate", gateway("company"));
    await e.request("logout", {});
    for (const text of ["die", "report"]) await e.type(sessionId, text);
    assert.equal(reports()[0].gateway, null);
  });

  it("sets a provider that the old agent died on", async (t) => {
    const { e, sessionId, reports } = await open(t);
    assert.match((await e.request("providers/set", provider("main", "fatal"))).error.message, /SIGKILL/);
    await e.type(sessionId, "report");
    assert.deepEqual(reports()[0].providers, { main: "fatal" });
  });

  const choices = {
    provider: (_sessionId, value) => ["providers/set", provider("main", value)],
    gateway: (_sessionId, value) => ["authenticate", gateway(value)],
    model: (sessionId, modelId) => ["session/set_model", { sessionId, modelId }],
  };
  for (const [name, choose] of Object.entries(choices)) {
    it(`sends nothing while the ${name} is refused, and goes on once another is chosen`, async (t) => {
      const { r, e, sessionId, reports } = await open(t);
      await e.request(...choose(sessionId, "first"));
      r.books.add("refused", "first");
      await e.type(sessionId, "die");
      const failed = await e.type(sessionId, "report");
      assert.match(
        failed.error.message,
        new RegExp(`^The ${name}.* could not be restored.*first is refused`),
      );
      assert.deepEqual([verdictIn(failed).reason, reports()], ["not-sent", []]);
      assert.deepEqual((await e.request(...choose(sessionId, "second"))).result, {});
      assert.equal(stopReasonOf(await e.type(sessionId, "report")), "end_turn");
      assert.match(JSON.stringify(reports()), /second/);
    });
  }

  it("restores options in the order last chosen", async (t) => {
    const r = rig(t, { one: [["save", "say", "die"]] });
    const e = await editor(r);
    const sessionId = await e.newSession({ configOptions: [{ configId: "model", value: "small" }] });
    await e.request("session/set_config_option", { sessionId, configId: "fast", value: true });
    await e.request("session/set_config_option", { sessionId, configId: "model", value: "large" });
    for (const text of ["one", "two"]) await e.type(sessionId, text);
    assert.deepEqual(
      r.received("session/set_config_option").map(({ params }) => params.configId),
      ["fast", "model", "fast", "model"],
    );
  });
});
