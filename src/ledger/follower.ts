import { ACCEPTED, verdictError } from "../acp/extension.js";
import { stateUpdate } from "../acp/v2-turn.js";
import { sleep } from "../base/clock.js";
import type { Entry } from "../core/ledger.js";
import type { Message } from "../core/link.js";
import { CAUSES } from "../core/verdicts.js";
import type { EntryId } from "../store/ledger-store.js";
import type { ClientEnd } from "./client-end.js";
import type { HostedTurn, Watcher } from "./hosted-turn.js";
import type { Ledger } from "./ledger.js";
import { POLL_MS } from "./limits.js";
import { refusalFor } from "./refusals.js";
import type { Line } from "./turn-log.js";

export interface Following {
  readonly client: ClientEnd;
  readonly requestId: unknown;
  readonly id: EntryId;
  readonly log: string;
  /** `reply`: the client gets the turn's other messages already, or has not asked for them. */
  readonly wants: "all" | "reply";
}

/**
 * Takes one client through a turn's log, from its first line, at that client's pace. The first request, a
 * repeat that joins and a repeat that replays are all this.
 */
export class Follower implements Watcher {
  private readonly hosted: HostedTurn | undefined;
  private cursor = 0;
  private pumping = false;
  private replied = false;
  private over = false;
  /** Messages of the session that came after the turn, and must not overtake it. */
  private readonly postponed: [Message, () => void][] = [];
  private readonly unwatch: () => void;

  constructor(
    private readonly ledger: Ledger,
    readonly following: Following,
    private readonly onEnd: () => void,
  ) {
    this.hosted = ledger.hosted.get(following.log);
    this.hosted?.watchers.add(this);
    this.unwatch = following.client.watch(() => this.stop());
  }

  start(notice: boolean): void {
    const { client, id } = this.following;
    if (notice)
      client.send({ jsonrpc: "2.0", method: ACCEPTED, params: { sessionId: id.sessionId, key: id.key } });
    this.wake();
  }

  wake(): void {
    if (this.pumping) return;
    // With no verdict, so that the client asks again when the store is back.
    this.pump().catch((error) => this.finish(refusalFor("unreadable", error)));
  }

  withdraw(line: number): void {
    const { client } = this.following;
    const requestId = client.calls.idOf(this, this.idOfAsk(line));
    if (requestId !== undefined)
      client.send({ jsonrpc: "2.0", method: "$/cancel_request", params: { requestId } });
  }

  postpone(message: Message): void {
    this.postponed.push([message, this.following.client.reserve(JSON.stringify(message).length)]);
  }

  private async pump(): Promise<void> {
    const { hosted } = this;
    const { client, log } = this.following;
    this.pumping = true;
    try {
      while (!this.over) {
        if (hosted?.refusal && hosted.log.final !== null) return this.finish(hosted.refusal);
        if (client.congested) await client.drained();
        if (hosted === undefined) {
          await this.readElsewhere();
          continue;
        }
        const recent = hosted.log.recent(this.cursor);
        const lines = recent ?? (await this.ledger.store.lines(log, this.cursor));
        this.deliver(lines, (line) => hosted.asks.has(line));
        if (lines.length > 0) continue;
        // The lines that a slow client has yet to read can be pruned under it.
        if (recent === null) this.finish(refusalFor("dropped"));
        else if (hosted.log.final !== null) this.conclude(hosted.log.final);
        return;
      }
    } finally {
      this.pumping = false;
    }
  }

  /** For a turn that has ended, or that runs in another process. */
  private async readElsewhere(): Promise<void> {
    const { ledger } = this;
    const { id, log } = this.following;
    // The entry first: once that is final, the lines that are read after it are all there is.
    const entry = await ledger.current(id);
    const lines = await ledger.store.lines(log, this.cursor);
    const answered = entry.state === "running" && lines.length > 0 ? await ledger.store.answers(log) : null;
    this.deliver(lines, (line) => answered?.has(line) === false);
    if (lines.length > 0) return;
    if (entry.state === "running" && entry.recording?.log === log) await sleep(ledger.clock, POLL_MS);
    // Read again, since a prune between the two reads looks just like the end of the log.
    else this.conclude(entry.recording?.log === log ? await ledger.store.read(id) : entry);
  }

  private deliver(lines: readonly string[], isOpen: (line: number) => boolean): void {
    const { client, requestId, wants } = this.following;
    for (const text of lines) {
      if (this.over) return;
      const number = this.cursor++;
      const line = JSON.parse(text) as Line;
      if ("reply" in line) {
        this.replied = true;
        client.reply(requestId, line.reply);
        if (wants === "reply") this.stop();
      } else if (wants === "reply") {
        // Another request on this connection, or none, gets the rest.
      } else if ("notify" in line) {
        client.send(line.notify, text.length);
      } else if (isOpen(number)) {
        client.calls.make({ ...line.ask, id: this.idOfAsk(number) }, this, (reply) =>
          this.answer(number, reply),
        );
      }
    }
  }

  private idOfAsk(line: number): string {
    return `${this.following.log}:${line}`;
  }

  private answer(line: number, { result, error }: Message): void {
    // A client that has left gave no answer. The request stays open for the next.
    if (!this.following.client.open || this.over) return;
    const answer = error === undefined || error === null ? { result } : { error };
    if (this.hosted !== undefined) this.hosted.answer(line, answer);
    else this.ledger.store.answer(this.following.log, line, answer).catch(this.ledger.warn);
  }

  /** The log is used up. It lacks the turn's end if the agent never gave one. */
  private conclude({ loss, recording }: Entry): void {
    if (recording?.log !== this.following.log) {
      this.finish(refusalFor("dropped"));
      return;
    }
    if (loss === null) {
      this.stop();
      return;
    }
    const { cause, detail, mayGoOn, stderr } = loss;
    const verdict = { verdict: "incorporated", reason: "acknowledged", cause } as const;
    const more = { transient: CAUSES[cause].transient, mayGoOn, ...(stderr && { stderr: [...stderr] }) };
    this.finish({ error: verdictError(detail, { ...verdict, ...more }) });
  }

  /** On v2 the response may have gone already, and then only a change of state can end the turn. */
  private finish(failure: Message): void {
    const { client, requestId, id } = this.following;
    if (this.over) return;
    if (this.replied) {
      client.send(stateUpdate(id.sessionId, { state: "running" }));
      client.send(stateUpdate(id.sessionId, { state: "idle", stopReason: "error", error: failure.error }));
    } else {
      client.reply(requestId, failure);
    }
    this.stop();
  }

  private stop(): void {
    if (this.over) return;
    this.over = true;
    this.hosted?.watchers.delete(this);
    this.unwatch();
    this.onEnd();
    for (const [message, free] of this.postponed.splice(0)) {
      free();
      this.following.client.send(message);
    }
  }
}
