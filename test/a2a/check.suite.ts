import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { Endpoint } from "../../src/a2a/endpoint.js";
import { EXTENSION_URI } from "../../src/a2a/extension.js";
import { checkA2a } from "../../src/check/a2a/check-a2a.js";
import { describeFindings } from "../../src/check/describe.js";
import { assertHas } from "../rig/rig.js";
import { LEDGER, stage } from "./stage.js";

const SLOW = "This is a delivery check by acp-retry. Take no action, and count from 1 to 200 in words.";
const SCRIPT = { [SLOW]: [["save", "await-cancel", "end:cancelled"]] };

async function check(r) {
  const endpoint = new Endpoint(r.server.url, { headers: {} });
  const report = await checkA2a({ endpoint, turnMs: 60_000, signal: new AbortController().signal }, () => {});
  return { ...report, by: Object.fromEntries(report.drills.map(({ name, outcome }) => [name, outcome])) };
}

describe("check --a2a", { concurrency: 3 }, () => {
  it("reports the duplicates of the plain SDK server", async (t) => {
    const r = await stage(t, SCRIPT);
    const { code, lines } = await r.cli("check", "--format", "json", ...r.target);
    const [report] = lines();
    assertHas(report, { protocol: "A2A 1.0", extension: false, outcome: "passed", flags: [] });
    const { outcome, seen } = report.drills.find(({ name }) => name === "repeat-message");
    assert.equal(outcome, "observed");
    assert.match(seen, /sent 3 times gave 3 tasks, which are duplicates: [\w-]+, [\w-]+, [\w-]+$/);
    assert.match(
      describeFindings(report),
      /without the retry-safety extension\.\n\n.*held if it cannot be found/,
    );
    assert.deepEqual([code, r.effects().length], [0, 4]);
  });

  it("passes our handler, on which each message and the cancel had one effect", async (t) => {
    const r = await stage(t, SCRIPT, { ledger: LEDGER, transport: "HTTP+JSON" });
    const report = await check(r);
    assertHas(report, { extension: true, outcome: "passed" });
    assert.deepEqual(Object.values(report.by), [...Array(5).fill("passed"), "skipped"]);
    assert.deepEqual([r.effects().length, r.cancels().length], [2, 1]);
  });

  it("fails a server that declares the extension and runs every copy", async (t) => {
    const wrap = (handler, inner) => ({ ...handler, sendMessage: inner.sendMessage.bind(inner) });
    const report = await check(await stage(t, SCRIPT, { ledger: LEDGER, wrap }));
    assertHas(report, { outcome: "failed" });
    assertHas(report.by, { "repeat-message": "failed", "late-copy": "failed" });
  });

  it("fails a card that declares the extension with nothing behind it", async (t) => {
    const wrap = (_handler, inner) => {
      inner.agentCard.capabilities.extensions.push({ uri: EXTENSION_URI });
      return inner;
    };
    assertHas((await check(await stage(t, SCRIPT, { wrap }))).by, { "find-message": "failed" });
  });

  it("says that the lost reply of an agent without tasks will be held", async (t) => {
    const { drills, by } = await check(await stage(t, { turn: ["reply"] }));
    assert.match(drills[0].seen, /replies without a task, so .* will be held/);
    assert.match(drills[1].seen, /gave 3 replies/);
    assertHas(by, { "cancel-twice": "inconclusive" });
  });

  it("ends at a login that it lacks", async (t) => {
    const report = await check(await stage(t, {}, { token: "the-right-token" }));
    assertHas(report, { outcome: "unreachable", drills: [] });
    assert.match(report.error, /HTTP 401.*ACP_RETRY_TOKEN/);
  });
});
