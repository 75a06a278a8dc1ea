// Drills of what a key promises: the extension's, or a bare v2 `idempotencyKey`.
import { randomUUID } from "node:crypto";
import { AgentFault } from "../../core/agent-client.js";
import { canonicalJson } from "../../core/canonical-json.js";
import { fieldsOf } from "../../core/fields.js";
import type { Message } from "../../core/link.js";
import type { Sighting } from "../report.js";
import { effects } from "../scratch.js";
import type { Bench } from "./bench.js";
import type { Trial } from "./trial.js";
import { AFTERMATH_MS, didNothing } from "./turn-drills.js";

const NO_LEDGER: Sighting = { outcome: "skipped", seen: "the agent does not advertise the extension" };

export const failed = (seen: string): Sighting => ({ outcome: "failed", seen });

export async function repeatKey(bench: Bench): Promise<Sighting> {
  if (bench.ledger === null && bench.protocol === 1)
    return { outcome: "skipped", seen: "ACP 1 has no key, so a prompt that is sent twice is two prompts" };
  const first = await bench.begin("repeated");
  if (bench.ledger === null) return repeatBare(bench, await bench.follow(first));

  const twin = bench.sendTwin(first);
  await bench.follow(first);
  if (first.answer === null || isRefused(first)) return didNothing(first);
  await bench.until(() => twin.length > 0 || first.effects > 1);
  if (!isSame(twin[0], first.replies[0]) && first.effects <= 1)
    return failed("a repeat that was sent during the turn got another answer, or none");
  const fault = await faultInRepeat(bench, first, 3);
  if (fault !== null) return failed(fault);
  if (first.effects === 0) return didNothing(first);
  return { outcome: "passed", seen: "sent 3 times, 2 of them at once: 1 effect, and 3 equal answers" };
}

/** A safe refusal is no outcome, so a repeat of it may run. */
export function isRefused({ answer }: Trial): boolean {
  return answer?.type === "failed" && answer.claim.verdict === "safe-to-resend";
}

/** Sends a finished prompt to a ledger again. Gives what was wrong with the result, if anything. */
export async function faultInRepeat(bench: Bench, first: Trial, attempt: number): Promise<string | null> {
  const before = first.effects;
  const again = await bench.follow(await bench.resend(first, attempt));
  if (again.effects > Math.min(before, 1))
    return `a repeat ran again: ${effects(again.effects)} under one key`;
  if (!isSame(again.replies[0], first.replies[0]) || again.stopReason !== first.stopReason)
    return `a repeat got another answer: ${again.ending}`;
  return again.text === first.text ? null : "a repeat got other text than the first answer had";
}

/** An agent that honours the key gives the first message's id, and starts no turn. */
export async function repeatBare(bench: Bench, first: Trial): Promise<Sighting> {
  if (first.effects === 0 || first.stopReason === null) return didNothing(first);
  const before = first.effects;
  const again = await bench.resend(first, 2);
  await bench.follow(again, () => again.replies.length > 0);
  const [id, idAgain] = [first, again].map(({ replies }) => fieldsOf(replies[0]?.result).messageId);
  if (idAgain !== id || (await bench.until(() => again.active, 2 * AFTERMATH_MS))) await bench.follow(again);
  again.report({ type: "answered", answer: { type: "answered", stopReason: "end_turn" } });

  const isNew = idAgain !== undefined && idAgain !== id;
  if (isNew || again.effects > before) {
    const seen = `it ignored idempotencyKey: ${isNew ? "a second message, and " : ""}${effects(again.effects)}`;
    return { outcome: "refuted", seen, kept: { "v2-conformant": false } };
  }
  if (idAgain === undefined) return { outcome: "inconclusive", seen: `on the repeat, ${again.ending}` };
  const seen = `a repeat gave the same message, and still ${effects(before)}`;
  return { outcome: "passed", seen, kept: { "v2-conformant": true } };
}

export async function repeatSessionKey(bench: Bench): Promise<Sighting> {
  if (bench.ledger === null) return NO_LEDGER;
  const key = randomUUID();
  try {
    const first = await bench.newSession(key);
    if ((await bench.newSession(key)) !== first) return failed("one key gave two sessions");
  } catch (error) {
    if (!(error instanceof AgentFault)) throw error;
    return failed(error.message);
  }
  return { outcome: "passed", seen: "one key, sent twice, gave one session" };
}

export async function lateCopy(bench: Bench): Promise<Sighting> {
  if (bench.ledger === null) return NO_LEDGER;
  const copy = bench.draft("fenced", await bench.newSession());
  const state = await bench.status(copy);
  if (typeof state !== "string") return failed(state.fault);
  if (state !== "absent") return failed(`it calls a key that it never saw ${state}`);
  if (await isTaken(bench, copy))
    return failed(`no fencing: it said absent, and then took that very attempt (${effects(copy.effects)})`);
  const next = await bench.follow(await bench.resend(copy, 2));
  if (next.effects === 0) return didNothing(next);
  return { outcome: "passed", seen: "after absent, that attempt was refused and the next one ran" };
}

/** Sends an attempt that the ledger should refuse. */
export async function isTaken(bench: Bench, copy: Trial): Promise<boolean> {
  await bench.follow(await bench.send(copy));
  return copy.effects > 0 || copy.wasNoticed || copy.replies.some((reply) => "result" in reply);
}

function isSame(one: Message | undefined, other: Message | undefined): boolean {
  return one !== undefined && other !== undefined && canonicalJson(one) === canonicalJson(other);
}
