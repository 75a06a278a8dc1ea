import { describe, it } from "node:test";
import { ALLOW, rawClient, verdictIn } from "../rig/raw-client.js";
import { assertHas, rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

/** From the signal on, an hour passes at each look at the clock. */
const HASTE = `const now = performance.now.bind(performance); let step = 0, ahead = 0;
  process.on("SIGUSR2", () => { step = 3_600_001; });
  performance.now = () => now() + (ahead += step);`;

describe("a turn that no client came back for is cancelled, and may go on", { concurrency: 3 }, () => {
  for (const [what, steps, grants, mayGoOn] of [
    ["if a granted command has no result", ["ask"], true, true],
    ["not if the command has ended", ["ask", "tool:completed"], true, false],
    ["not if it was waiting for permission", ["tool:in_progress", "ask"], false, false],
  ]) {
    it(what, async (t) => {
      const r = rig(t, { a: [["save", ...steps, "mark:asked", "await-cancel", "end:cancelled"]] });
      const node = ["--import", `data:text/javascript,${encodeURIComponent(HASTE)}`];
      const server = await serve(r, { node });
      const first = await rawClient(await server.dial());
      const sessionId = await first.newSession();
      void first.prompt(sessionId, "a");
      const { id } = await first.asked();
      if (grants) {
        first.write({ id, result: ALLOW });
        await r.marked("asked");
      }
      await first.close();
      server.child.kill("SIGUSR2");
      await until("the cancel", () => r.received("session/cancel").length > 0);
      const second = await rawClient(await server.dial());
      assertHas(verdictIn(await second.prompt(sessionId, "a")), { cause: "timeout", mayGoOn });
    });
  }
});
