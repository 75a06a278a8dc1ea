// Says what happened to a prompt, what is known, and what to type next.
import { type Deed, deedsIn, mayHaveActed } from "../core/journal.js";
import type { Advice, Resolution } from "../core/model.js";
import { barTo } from "../core/orders.js";
import { type Standing, troubleOf } from "../core/record.js";
import { phaseOf } from "../core/states.js";
import type { Trouble } from "../core/verdicts.js";
import { shellWord } from "../shell-word.js";
import { DEFAULT_DB } from "../store/open-store.js";
import { hidePasswords } from "../store/postgres/address.js";
import type { Store } from "../store/store.js";
import { indent, oneLine } from "./terminal.js";

/** The last ones, since those are the ones whose result is in doubt. `show` lists them all. */
const DEEDS_SHOWN = 5;

const ADVICE: Readonly<Record<Advice, string>> = {
  continue: "With --on-interrupted continue, a follow-up would have gone by itself.",
  assume: "With --assume records-before-acting, or --verify, it would have been resent by itself.",
  verify: "With --verify COMMAND and --on-interrupted continue, your own system would have settled it.",
  "max-attempts": "It is out of attempts. With a higher --max-attempts, another follow-up would have gone.",
  "run-again": "Its ledger can settle it: run again, with the same target.",
};

export function commandFor(verb: string, key: string, db: string, flags: string = ""): string {
  const options = [db === DEFAULT_DB ? "" : `--db ${shellWord(hidePasswords(db))}`, flags];
  const words = key.startsWith("-") ? [...options, "--", shellWord(key)] : [shellWord(key), ...options];
  return ["acp-retry", verb, ...words].filter(Boolean).join(" ");
}

/** Null if the prompt needs nobody. */
export async function explain(standing: Standing, store: Store, db: string): Promise<string | null> {
  const { prompt, heldKey } = standing;
  const trouble = troubleOf(standing);
  const held = phaseOf(prompt.state) === "held";
  if (prompt.state === "queued" && heldKey !== null) {
    return `${prompt.key} waits behind ${heldKey}, which is held.\n  Next: ${commandFor("show", heldKey, db)}`;
  }
  if (trouble === null) return null;
  if (prompt.state === "queued") return explainObstacle(`${prompt.key} is not sent yet`, trouble);
  if (!held && prompt.state !== "rejected") return null;
  const deeds = held ? deedsIn(await store.timeline(prompt.key)).filter(mayHaveActed) : [];
  const lines = [
    whatIsKnown(standing),
    deeds.length > DEEDS_SHOWN && `It took ${deeds.length} actions. The last ${DEEDS_SHOWN}:`,
    ...deeds.slice(-DEEDS_SHOWN).map(describeDeed),
    held && standing.conversation.openTurn !== null && prompt.advice !== "run-again" && whatMayGoOn(standing),
    held &&
      standing.conversation.obstacle !== null &&
      `Also, ${oneLine(standing.conversation.obstacle.detail)}.`,
    trouble.detail.startsWith("the default policy") && "To allow it, resend and run with --approve-all.",
    ...lastWords(trouble),
    held && prompt.advice !== null && ADVICE[prompt.advice],
    nextStep(standing, db),
  ];
  const head = `${prompt.key} is ${held ? "held" : "rejected"}: ${oneLine(trouble.detail)}.`;
  return [head, indent(lines.filter(Boolean).join("\n"))].join("\n");
}

export function explainObstacle(subject: string, trouble: Trouble): string {
  const next: Partial<Record<Trouble["cause"], string>> = {
    "session-lost": "Next: run again, or add --on-session-lost new to go on without the history.",
    "auth-required": "Next: log in, and run again.",
    "start-failed": "Next: mend that, and run again.",
  };
  const lines = [...lastWords(trouble), next[trouble.cause] ?? "Next: run again."];
  return `${subject}: ${oneLine(trouble.detail)}.\n${indent(lines.join("\n"))}`;
}

function whatIsKnown({ prompt }: Standing): string {
  if (prompt.state === "rejected") return "That attempt had no effect.";
  if (prompt.state === "interrupted") return "The agent had taken it, so a resend would ask a second time.";
  return "Nothing shows whether the agent took it, or acted on it.";
}

function whatMayGoOn({ prompt }: Standing): string {
  const last = prompt.attempts.at(-1);
  if (last?.task === undefined) return "The old agent was not seen to stop. Make sure that it has.";
  return last.answered
    ? "Its task was not seen to end. Make sure that the work has stopped."
    : "The agent may still be at work on it. Each run looks for its task again.";
}

function lastWords({ stderr = [] }: Trouble): string[] {
  return stderr.length === 0
    ? []
    : ["The agent's last lines of stderr:", ...stderr.map((line) => `  | ${line}`)];
}

function nextStep({ prompt }: Standing, db: string): string {
  const order: Resolution[] = ["continue", "done", "resend", "drop"];
  const open = order.filter((resolution) => barTo(prompt, resolution) === null).map((word) => `--${word}`);
  return open.length === 0 ? "" : `Next: ${commandFor("resolve", prompt.key, db, open.join(" | "))}`;
}

function describeDeed(deed: Deed): string {
  const asked =
    deed.grantedAt === null ? `seen ${clockTime(deed.seenAt)}` : `granted ${clockTime(deed.grantedAt)}`;
  const title = oneLine(deed.title);
  if (deed.status === "completed") return `It ran: ${title}  (${asked}, reported completed)`;
  return `It may have run: ${title}  (${asked}, ${deed.status === "failed" ? "reported failed" : "no result seen"})`;
}

export function clockTime(at: number): string {
  return new Date(at).toTimeString().slice(0, 8);
}
