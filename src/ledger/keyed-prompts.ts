import { withMeta } from "../acp/extension.js";
import { fingerprint } from "../base/fingerprint.js";
import { type Admission, admit, type Entry, fence, requestCancel } from "../core/ledger.js";
import type { EntryId } from "../store/ledger-store.js";
import type { AgentEnd } from "./agent-end.js";
import type { ClientEnd } from "./client-end.js";
import type { ClientMessage } from "./client-messages.js";
import { Follower } from "./follower.js";
import { HostedTurn, type TurnHost, type WorkKeeper } from "./hosted-turn.js";
import type { Ledger } from "./ledger.js";
import { refusalFor } from "./refusals.js";

export interface TurnEvents {
  cancelled(turn: HostedTurn): void;
  ended(): void;
  readonly keeper?: WorkKeeper;
}

/** Serves the extension's prompt, status and cancel for one agent. */
export class KeyedPrompts {
  readonly turns = new Set<HostedTurn>();
  private readonly followers = new Map<ClientEnd, Set<Follower>>();
  private readonly host: TurnHost;

  constructor(
    private readonly ledger: Ledger,
    private readonly agent: AgentEnd,
    private readonly owner: string,
    private readonly events: TurnEvents,
  ) {
    this.host = {
      ledger,
      keeper: events.keeper,
      toAgent: agent.send,
      cancelled: events.cancelled,
      ended: (t) => this.forget(t),
    };
  }

  async prompt(client: ClientEnd, request: ClientMessage<"keyed-prompt">): Promise<void> {
    const { ledger, agent } = this;
    const { sessionId, key, meta, isSlashCommand } = request;
    const whole = meta !== null;
    const { ledgerId = ledger.store.id, ...passedOn } = meta ?? {};
    if (ledgerId !== ledger.store.id) return client.reply(request.id, refusalFor("foreign"));
    const id = { caller: client.caller, sessionId, key };
    const recording = {
      log: ledger.clock.uniqueId(),
      owner: this.owner,
      fingerprint: fingerprint(request.content),
    };
    const traits = { backgroundMs: meta?.backgroundMs, isSlashCommand };
    const turn = new HostedTurn(this.host, id, { ...recording, since: ledger.clock.now(), whole }, traits);
    ledger.hosted.set(recording.log, turn);
    this.turns.add(turn);
    // Commit, then run. The other way round, a crash in between would let a repeat run again.
    const { admission, entry } = await this.admit(turn, meta?.attempt ?? null).catch((error) => {
      this.forget(turn);
      throw error;
    });
    if (admission !== "run") this.forget(turn);
    if (admission === "busy" && !agent.takes(id.sessionId))
      return client.reply(request.id, refusalFor("replacing"));
    if (admission !== "run" && admission !== "repeat") return client.reply(request.id, refusalFor(admission));

    const view = agent.session(id.sessionId);
    view.client = client;
    this.follow(client, request.id, id, entry, whole);
    if (admission === "repeat") return agent.tidy(id.sessionId);
    if (whole) Object.assign(view, { turn, replaysUntil: 0 });
    turn.start(agent.traits.isV2 ? view.busy : null, view.background);
    // Without our id, since the agent may have a ledger of its own.
    const sent = whole ? { ...request.raw, params: withMeta(request.params, passedOn) } : request.raw;
    agent.calls.make(sent, turn, (reply) => turn.reply(reply));
  }

  private async admit(
    turn: HostedTurn,
    attempt: number | null,
  ): Promise<{ admission: Admission; entry: Entry }> {
    const { id, recording } = turn;
    const { store } = this.ledger;
    let admission = "busy" as Admission;
    const decide = (unseen: ReadonlySet<string> | null) => (known: Entry, rivals: readonly Entry[]) => {
      // A turn whose owner is out of sight may stay `running` for good, and must not close its session for good.
      const isRival = (rival: Entry): boolean =>
        !!rival.recording?.whole && !unseen?.has(rival.recording.owner);
      const unkeyed = (this.agent.find(id.sessionId)?.unkeyedPrompts ?? 0) > 0;
      const ruling = admit(known, {
        attempt,
        recording,
        busy: !this.agent.takes(id.sessionId) || (recording.whole && (unkeyed || rivals.some(isRival))),
      });
      admission = ruling.admission;
      return admission === "busy" && unseen === null ? known : ruling.entry;
    };
    let entry = await store.change(id, decide(null));
    if (admission === "busy") entry = await store.change(id, decide(await this.ledger.sweep()));
    return { admission, entry };
  }

  private follow(client: ClientEnd, requestId: unknown, id: EntryId, entry: Entry, whole: boolean): void {
    const log = entry.recording?.log ?? "";
    const own = this.followers.get(client) ?? new Set<Follower>();
    const isTwin = [...own].some(({ following }) => following.log === log && following.wants === "all");
    const wants = whole && !isTwin ? "all" : "reply";
    const follower = new Follower(this.ledger, { client, requestId, id, log, wants }, () => {
      own.delete(follower);
      if (own.size === 0) this.followers.delete(client);
    });
    this.followers.set(client, own.add(follower));
    follower.start(whole);
  }

  isFollowing(client: ClientEnd): boolean {
    return this.followers.has(client);
  }

  /** The turn that this client is being taken through in that session, if there is one. */
  followerIn(client: ClientEnd, session: string | undefined): Follower | undefined {
    for (const follower of this.followers.get(client) ?? []) {
      if (follower.following.wants === "all" && follower.following.id.sessionId === session) return follower;
    }
    return undefined;
  }

  /** The key that this open request of the client's is about, if it is a keyed prompt. */
  entryOf(client: ClientEnd, requestId: unknown): EntryId | undefined {
    return [...(this.followers.get(client) ?? [])].find((f) => f.following.requestId === requestId)?.following
      .id;
  }

  async status(client: ClientEnd, request: ClientMessage<"status">): Promise<void> {
    const { id: requestId, sessionId, key, attempt } = request;
    const id = { caller: client.caller, sessionId, key };
    const { store } = this.ledger;
    let entry = await this.ledger.current(id);
    if (entry.state === "absent") entry = await store.change(id, (known) => fence(known, attempt));
    client.reply(requestId, { result: { ledgerId: store.id, state: entry.state } });
  }

  /** A cancel is a notification. One that is sent as a request gets the key's status. */
  async cancel(
    client: ClientEnd,
    { id: requestId, sessionId, key }: ClientMessage<"keyed-cancel">,
  ): Promise<void> {
    const { state } = await this.cancelKey({ caller: client.caller, sessionId, key });
    client.reply(requestId, { result: { ledgerId: this.ledger.store.id, state } });
  }

  async cancelKey(id: EntryId): Promise<Entry> {
    const entry = await this.ledger.store.change(id, requestCancel);
    if (entry.state === "running") this.ledger.hosted.get(entry.recording?.log ?? "")?.cancel();
    return entry;
  }

  private forget(turn: HostedTurn): void {
    this.ledger.hosted.delete(turn.recording.log);
    const view = this.agent.find(turn.id.sessionId);
    if (view?.turn === turn) view.turn = null;
    if (view !== undefined && turn.log.final !== null) this.agent.tidy(turn.id.sessionId);
    if (this.turns.delete(turn)) this.events.ended();
  }
}
