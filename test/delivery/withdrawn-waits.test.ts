// An agent that has taken a request back no longer waits for us, so its silence is its own.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { editor, errorIn } from "../proxy/editor.js";
import { assertHas, call, deliver, prompts, rig } from "../rig/rig.js";

const WITHDRAWAL = { jsonrpc: "2.0", method: "$/cancel_request", params: { requestId: 0 } };
const GOES_SILENT = [
  "save",
  `aside:${call("terminal/wait_for_exit", { terminalId: "server" })}`,
  "say",
  `print:${JSON.stringify(WITHDRAWAL)}\n`,
  "await-cancel",
  "end:cancelled",
];

describe("the idle timeout, once a wait for a terminal is withdrawn", { concurrency: 2 }, () => {
  it("ends an outbox's turn", { timeout: 60_000 }, async (t) => {
    const r = rig(t, { a1: [GOES_SILENT] });
    const terminal = {
      createTerminal: () => ({ terminalId: "server" }),
      terminalOutput: () => ({ output: "", truncated: false }),
      waitForTerminalExit: () => new Promise(() => {}),
      killTerminal: () => {},
      releaseTerminal: () => {},
    };
    const outbox = await r.open({ terminal, idleTimeout: 0.3 });
    assertHas((await deliver(outbox, prompts("a1"))).a1, { cause: "timeout" });
  });

  it("ends the turn of an editor that ignores the withdrawal", { timeout: 60_000 }, async (t) => {
    const r = rig(t, { a1: [GOES_SILENT] });
    const e = await editor(r, 1, "--idle-timeout", "0.3");
    const reply = await e.type(await e.newSession(), "a1");
    assert.equal(errorIn(reply).data["acp-retry"].cause, "timeout");
  });
});
