// Gathers one attempt's transcript and cost. It never asks for a commit: what it has gathered goes with the next
// one that the turn makes anyway, which is a line of the journal, a checkpoint of the text, or the turn's end.
import type { TurnEvent } from "../core/agent-client.js";
import { withLastAttempt } from "../core/change.js";
import { hasResult, isRefusal } from "../core/journal.js";
import type { Action, Change } from "../core/model.js";
import { wasAllDenied } from "../core/orders.js";
import { type Cost, charge } from "../core/spending.js";
import {
  bounded,
  type CallDetails,
  MAX_TRANSCRIPT,
  sharedStart,
  type TranscriptEntry,
  type TranscriptItem,
} from "../core/transcript.js";
import type { TurnPrompt } from "./turn-driver.js";

type Status = Action["status"];

interface Call {
  heading: Pick<Action, "id" | "kind" | "title" | "status"> | null;
  details: CallDetails;
  /** As JSON, each field as the transcript last gave it. */
  readonly written: Map<string, string>;
  /** How far it had got before a rejoin, whose replay shows those steps again. */
  readonly recalled: number;
}

/** Adds to a decision. It gives the same each time, since a decision may be made again. */
export type Addition = (change: Change) => Change;

export class Transcriber {
  private readonly calls = new Map<string, Call>();
  private entries: TranscriptEntry[] = [];
  /** The answer as far as the transcript has it. */
  private said = "";
  /** `said` has changed since the last commit. */
  private hasSaidMore = false;
  private size: number;
  private totals: Cost[] = [];

  /** `isLate`: it only hears requests that come after their turn, and so knows nothing of the answer. */
  constructor(
    private readonly claimed: TurnPrompt,
    private readonly turn: { readonly rejoins: boolean; readonly isLate: boolean },
  ) {
    const known = turn.rejoins || turn.isLate ? claimed.attempt.transcribed : undefined;
    this.size = known?.size ?? 0;
    if (turn.rejoins) this.said = claimed.view.text?.slice(0, known?.answer ?? 0) ?? "";
  }

  /** Picks up from the store, before a rejoin. */
  recall(stored: readonly TranscriptEntry[]): void {
    for (const entry of stored)
      if (entry.type === "tool-call" && entry.attempt === this.claimed.prompt.attempts.length)
        this.calls.set(entry.id, newCall(progressOf(entry.status)));
  }

  /** Comes ahead of the call's new status, and is written with that. */
  detail({ id, moreOutput, addsDiffs, ...given }: Extract<TurnEvent, { type: "details" }>): void {
    const call = this.callOf(id);
    if (call === null) return;
    const { output = "", diffs = [] } = call.details;
    call.details = {
      ...call.details,
      ...bounded({
        ...given,
        ...(moreOutput !== undefined && { output: (given.output ?? output) + moreOutput }),
        ...(addsDiffs && given.diffs && { diffs: [...diffs, ...given.diffs] }),
      }),
    };
    if (hasResult(call.heading?.status)) this.write(call, false);
  }

  /** `answer` gives what the agent has said before it. */
  call({ id, kind, title, status }: Action, answer: () => string | null): void {
    const call = this.callOf(id);
    if (call === null) return;
    if (call.heading === null) this.hear(answer());
    // An agent reports a denied call as failed, and the denial is the better account of it.
    const before = call.heading?.status;
    const stays = status === "pending" || (status === "failed" && isRefusal(before));
    call.heading = { id, kind, title, status: stays ? (before ?? status) : status };
    this.write(call, false);
  }

  /** Of a run of rising totals only the first and the last say anything. */
  cost(total: Cost): void {
    const [first, last] = [this.totals.at(-2), this.totals.at(-1)];
    if (first && last && 0 < first.amount && first.amount <= last.amount && last.amount <= total.amount)
      this.totals.pop();
    this.totals.push(total);
  }

  /** What does not fit is left to `lastWords`. */
  hear(answer: string | null): void {
    const room = MAX_TRANSCRIPT - this.size;
    if (this.turn.isLate || room <= 0 || (answer ?? "") === this.said) return;
    const from = sharedStart(this.said, answer ?? "");
    this.said = (answer ?? "").slice(0, from + room);
    this.hasSaidMore = true;
    this.add({ type: "message", from, text: this.said.slice(from) });
  }

  /** What has been gathered since the last call. */
  take(): Addition {
    const { entries, totals, said, hasSaidMore, size, turn } = this;
    if (entries.length + totals.length === 0 && !hasSaidMore) return unchanged;
    [this.entries, this.totals, this.hasSaidMore] = [[], [], false];
    return (start) => {
      const charged = totals.reduce((change, total) => charge(change, total, turn.rejoins), start);
      const answer = turn.isLate ? (start.prompt.attempts.at(-1)?.transcribed?.answer ?? 0) : said.length;
      const change = withLastAttempt(charged, { transcribed: { answer, size } });
      // The answer is stored with the transcript, so that a rejoin finds how much of it is there.
      return {
        ...change,
        transcript: entries,
        ...(hasSaidMore && start.text === undefined && { text: said }),
      };
    };
  }

  /** For the decision that ends the turn with this answer. */
  end(answer: string | null): Addition {
    for (const call of this.calls.values()) this.write(call, true);
    const onlyAdds = (answer ?? "").startsWith(this.said);
    if (!onlyAdds) this.hear(answer);
    const gathered = this.take();
    let last: Addition | undefined;
    return (start) => {
      const change = gathered(start);
      // A prompt that is completed for good keeps its answer, so `lastWords` can read the rest from there.
      if (change.prompt.state === "completed" && !wasAllDenied(change.prompt)) return change;
      this.hear(answer);
      last ??= this.take();
      const whole = last(change);
      return whole === change ? change : { ...whole, transcript: [change, whole].flatMap(entriesOf) };
    };
  }

  /** Null once the transcript is full, so that memory is bounded too. */
  private callOf(id: string): Call | null {
    if (this.size >= MAX_TRANSCRIPT) return null;
    const call = this.calls.get(id) ?? newCall(-1);
    this.calls.set(id, call);
    return call;
  }

  /** Output grows while a call runs, so it is written when the call ends, or else when the turn does. */
  private write({ heading, details, written, recalled }: Call, isLast: boolean): void {
    if (heading === null || progressOf(heading.status) <= recalled) return;
    const { output: _, ...early } = details;
    const fields = { ...heading, ...(isLast || hasResult(heading.status) ? details : early) };
    const changed = Object.entries(fields).filter(
      ([name, value]) => written.get(name) !== JSON.stringify(value),
    );
    for (const [name, value] of changed) written.set(name, JSON.stringify(value));
    if (changed.length > 0) this.add({ type: "tool-call", ...heading, ...Object.fromEntries(changed) });
  }

  private add(item: TranscriptItem): void {
    if (this.size >= MAX_TRANSCRIPT) return;
    const { prompt, context } = this.claimed;
    const stamp = { attempt: prompt.attempts.length, at: new Date(context.clock.now()).toISOString() };
    const entry = { ...item, ...stamp };
    this.entries.push(entry);
    this.size += JSON.stringify(entry).length;
    if (this.size >= MAX_TRANSCRIPT) this.entries.push({ type: "cut", ...stamp });
  }
}

function newCall(recalled: number): Call {
  return { heading: null, details: {}, written: new Map(), recalled };
}

/** A request that was withdrawn over a dead link is asked again after the rejoin. */
function progressOf(status: Status): number {
  if (status === "pending" || status === "withdrawn") return 0;
  return hasResult(status) || status === "denied" ? 2 : 1;
}

function unchanged(change: Change): Change {
  return change;
}

function entriesOf({ transcript = [] }: Change): readonly TranscriptEntry[] {
  return transcript;
}
