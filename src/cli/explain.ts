// Says what happened to a prompt, what is known, and what to type next.

import { DEFAULT_DB } from "../api/defaults.js";
import { defaultDb } from "../api/environment.js";
import { shellWord } from "../base/shell-word.js";
import { isAsking } from "../core/approvals.js";
import { mayHaveActed, type ToolCall, toolCallsIn } from "../core/journal.js";
import type { Advice, Resolution } from "../core/model.js";
import { actedDespiteDenials, barTo, wasAllDenied } from "../core/orders.js";
import type { Pause } from "../core/pause.js";
import { failureOf, type PromptView } from "../core/record.js";
import { phaseOf } from "../core/states.js";
import type { Failure } from "../core/verdicts.js";
import type { Outbox } from "../delivery/outbox.js";
import { hidePasswords } from "../store/postgres/address.js";
import { indent, oneLine, withFlags } from "./terminal.js";

/** The last ones, since those are the ones whose result is in doubt. `show` lists them all. */
const CALLS_SHOWN = 5;

const ADVICE: Readonly<Record<Advice, string>> = {
  continue: "With --on-interrupted continue, a follow-up would have gone by itself.",
  assume: "With --assume records-before-acting, or --verify, it would have been resent by itself.",
  verify: "With --verify COMMAND and --on-interrupted continue, your own system would have settled it.",
  "max-attempts": "It is out of attempts. With a higher --max-attempts, another follow-up would have gone.",
  "run-again": "Its ledger can settle it: run again, with the same target.",
};

export function commandFor(verb: string, key: string | null, db: string, flags: string = ""): string {
  const options = [
    db === DEFAULT_DB && db === defaultDb() ? "" : `--db ${shellWord(hidePasswords(db))}`,
    flags,
  ];
  const word = key === null ? "" : shellWord(key);
  const words = key?.startsWith("-") ? [...options, "--", word] : [word, ...options];
  return ["acp-retry", verb, ...words].filter(Boolean).join(" ");
}

/** Null if the prompt needs nobody. */
export async function explain(view: PromptView, outbox: Outbox, db: string): Promise<string | null> {
  const { prompt, heldKey } = view;
  if (prompt.state === "queued" && heldKey !== null) {
    return `${prompt.key} waits behind ${heldKey}, which is held.\n  Next: ${commandFor("show", heldKey, db)}`;
  }
  const trouble = await describeTrouble(view, outbox);
  const choices = resolutionsFor(view);
  return trouble === null || choices === ""
    ? trouble
    : `${trouble}\n  Next: ${commandFor("resolve", prompt.key, db, choices)}`;
}

/** What went wrong, and what is known. Null if nothing did. */
export async function describeTrouble(view: PromptView, outbox: Outbox): Promise<string | null> {
  const { prompt } = view;
  const failure = failureOf(view);
  const held = phaseOf(prompt.state) === "held";
  if (wasAllDenied(prompt)) {
    const advice =
      "To have it done, resolve it, and run again with a policy that allows it, such as --approve-all.";
    const also = actedDespiteDenials(prompt) ? " It also acted without asking, so it cannot be resent." : "";
    return `${prompt.key} is completed, but your policy denied every request of its turn.${also}\n${indent(advice)}`;
  }
  if (failure === null) return null;
  if (prompt.state === "queued" && isAsking(prompt))
    return `${prompt.key} was cut short: ${oneLine(failure.detail)}.\n${indent("A run sends its follow-up once the waiting call is approved or denied.")}`;
  if (prompt.state === "queued") return explainObstacle(`${prompt.key} is not sent yet`, failure);
  if (!held && prompt.state !== "rejected") return null;
  const events = held ? await outbox.timeline(prompt.key) : [];
  const toolCalls = toolCallsIn(events).filter(mayHaveActed);
  const doubt = events.findLast(({ type }) => type === "in-doubt" || type === "attempt");
  const lines = [
    doubt?.type === "in-doubt" && `It cannot go on by itself: ${oneLine(doubt.why)}.`,
    whatIsKnown(view),
    toolCalls.length > CALLS_SHOWN && `It took ${toolCalls.length} actions. The last ${CALLS_SHOWN}:`,
    ...toolCalls.slice(-CALLS_SHOWN).map(describeCall),
    held && view.conversation.openTurn !== null && prompt.advice !== "run-again" && whatMayGoOn(view),
    held &&
      view.conversation.pauseReason !== null &&
      `Also, ${oneLine(withFlags(view.conversation.pauseReason.detail))}.`,
    failure.detail.startsWith("the default policy") && "To allow it, resend and run with --approve-all.",
    ...stderrTail(failure),
    held && prompt.advice !== null && ADVICE[prompt.advice],
  ];
  const head = `${prompt.key} is ${held ? "held" : "rejected"}: ${oneLine(withFlags(failure.detail))}.`;
  return [head, indent(lines.filter(Boolean).join("\n"))].join("\n");
}

export function explainObstacle(subject: string, failure: Failure): string {
  const next: Partial<Record<Failure["cause"], string>> = {
    "session-lost": "Next: run again, or add --on-session-lost new to go on without the history.",
    "auth-required": "Next: log in, and run again.",
    "start-failed": "Next: mend that, and run again.",
    "action-unconfirmed": "Next: cancel it if it is done. Otherwise run again, once --verify can tell.",
  };
  const lines = [...stderrTail(failure), next[failure.cause] ?? "Next: run again."];
  return `${subject}: ${oneLine(withFlags(failure.detail))}.\n${indent(lines.join("\n"))}`;
}

export function nextTryOf({ nextTryAt, prober }: Pause): string {
  if (prober !== null) return "trying one prompt";
  if (nextTryAt <= Date.now()) return "the next try is due";
  const day = new Date(nextTryAt).toDateString();
  return `next try at ${clockTime(nextTryAt)}${day === new Date().toDateString() ? "" : ` on ${day}`}`;
}

export function explainPause(pause: Pause, db: string): string {
  const lines = [
    `Paused since ${clockTime(pause.since)}; ${nextTryOf(pause)}. Queued prompts wait, and use up no attempts.`,
    `To try at once: ${commandFor("resume", null, db)}`,
  ];
  return `The agent is paused: ${oneLine(pause.failure.detail)}.\n${indent(lines.join("\n"))}`;
}

function whatIsKnown({ prompt }: PromptView): string {
  if (prompt.state === "rejected") return "That attempt had no effect.";
  if (prompt.state === "interrupted") return "The agent had taken it, so a resend would ask a second time.";
  return "Nothing shows whether the agent took it, or acted on it.";
}

function whatMayGoOn({ prompt, conversation }: PromptView): string {
  const last = prompt.attempts.at(-1);
  const unseen = "The old agent was not seen to stop. Make sure that it has.";
  if (conversation.openTurn?.agent)
    return `${unseen}\nIf it ran in a container that ended with its run, run again with --assume stops-with-run.`;
  if (last?.task === undefined) return unseen;
  return last.answered
    ? "Its task was not seen to end. Make sure that the work has stopped."
    : "The agent may still be at work on it. Each run looks for its task again.";
}

function stderrTail({ stderr = [] }: Failure): string[] {
  return stderr.length === 0
    ? []
    : ["The agent's last lines of stderr:", ...stderr.map((line) => `  | ${line}`)];
}

/** The flags of `resolve` that the prompt can take, as in `--done | --drop`. */
export function resolutionsFor({ prompt }: PromptView): string {
  const order: Resolution[] = ["continue", "done", "resend", "drop"];
  const open = order.filter((resolution) => barTo(prompt, resolution) === null);
  return open.map((word) => `--${word}`).join(" | ");
}

function describeCall(call: ToolCall): string {
  const asked =
    call.grantedAt === null ? `seen ${clockTime(call.seenAt)}` : `granted ${clockTime(call.grantedAt)}`;
  const title = oneLine(call.title);
  if (call.status === "completed") return `It ran: ${title}  (${asked}, reported completed)`;
  return `It may have run: ${title}  (${asked}, ${call.status === "failed" ? "reported failed" : "no result seen"})`;
}

export function clockTime(at: number): string {
  return new Date(at).toTimeString().slice(0, 8);
}
