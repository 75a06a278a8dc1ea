import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, deliver, prompts, rig, until } from "../rig/rig.js";

describe("the result after a second try", { concurrency: 2 }, () => {
  it("sendFile tries an agent again that would not start, as send does", async (t) => {
    const r = rig(t);
    r.script({ protocolVersion: 9 });
    const outbox = await r.open();
    assertHas((await deliver(outbox, prompts("one"))).one, { state: "queued", cause: "start-failed" });
    r.script({});
    await outbox.sendFile(r.books.path(r.inbox(prompts("two"))));
    assertHas(await outbox.settled("two"), { state: "completed" });
  });

  it("the last line of run --ui about a key tells how it ended, also if that was badly", async (t) => {
    const r = rig(t, {
      one: [
        ["save", "say", "end:max_tokens"],
        ["save", "ask", "say"],
      ],
    });
    const run = r.startRun(prompts("one"), "--deny-all", "--ui", "--port", "0");
    await until("the hold", () => run.output.stderr.includes("Nothing more can go"));
    const outbox = await r.open({ agent: undefined });
    await outbox.resolve("one", "resend");
    await until("the second turn", async () => (await outbox.get("one")).state === "completed");
    run.child.kill("SIGINT");
    const { code, lines } = await run.done;
    assert.deepEqual([code, ...lines().map(({ state }) => state)], [5, "interrupted", "completed"]);
  });
});
