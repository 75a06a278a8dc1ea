import type { Envelope } from "../acp/envelope.js";
import { EXTENSION_VERSION, metaIn, sessionIdIn, withMeta } from "../acp/extension.js";
import { ENDS_SESSION, OPENS_SESSION, REOPENS_SESSION } from "../acp/methods.js";
import { LATE_QUIET_MS } from "../acp/replay-reader.js";
import { PAST_SESSIONS, SubAgents } from "../acp/sub-agents.js";
import { roleOf } from "../acp/updates.js";
import { isBusyAfter } from "../acp/v2-turn.js";
import { type Clock, sleep, within } from "../base/clock.js";
import { setRecent } from "../base/recent.js";
import { seconds } from "../core/duration.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import { START_MS } from "../core/limits.js";
import type { Message } from "../core/link.js";
import { Calls } from "../rpc/calls.js";
import { INTERNAL_ERROR } from "../rpc/peer.js";
import { type AgentTraits, type AgentUpdate, traitsIn } from "./agent-messages.js";
import type { ClientEnd } from "./client-end.js";
import type { HostedTurn } from "./hosted-turn.js";
import { HANDOVER_MS, POLL_MS } from "./limits.js";

const GONE: Message = { error: { code: INTERNAL_ERROR, message: "The agent ended before it answered" } };
export const UNANSWERED: Message = {
  error: { code: INTERNAL_ERROR, message: `The agent did not answer within ${seconds(START_MS)}` },
};

/** What the ledger knows of one session in its agent. */
export interface SessionView {
  /** The agent's result when it opened the session. Null while it is not open. */
  opened: Fields | null;
  /** Who gets the messages that belong to no keyed turn. Null while it is being loaded for nobody. */
  client: ClientEnd | null;
  turn: HostedTurn | null;
  unkeyedPrompts: number;
  /** On v2, whether it has foreground work, and what it has in the background. */
  busy: boolean;
  background: readonly string[];
  /** The params of its last list of slash commands. */
  commandList: unknown;
  /** Loads and resumes that the agent has yet to answer. */
  readonly openLoads: Set<Envelope>;
  /** Until this monotonic time, the replay of its last load may go on. Some agents replay after their response. */
  replaysUntil: number;
}

function isInUse(view: SessionView | undefined): boolean {
  if (view === undefined) return false;
  return view.opened !== null || view.turn !== null || view.unkeyedPrompts > 0 || view.openLoads.size > 0;
}

/** The agent behind a ledger: its open requests, what it said in `initialize`, and its sessions. */
export class AgentEnd {
  readonly calls: Calls;
  /** One that is `retiring` takes no new work, and keeps its sessions from other agents until it is `gone`. */
  phase: "serving" | "retiring" | "gone" = "serving";
  traits: AgentTraits = { isV2: false, reopenMethod: null };
  private readonly sessions = new Map<string, SessionView>();
  private readonly subAgents = new SubAgents();
  /** The client that last had each session which is now forgotten, the oldest first. */
  private readonly lastClients = new Map<string, WeakRef<ClientEnd> | null>();
  private waiting: Set<(reply: Message) => void> | null = new Set();

  constructor(
    readonly send: (message: Message) => void,
    private readonly clock: Clock,
    /** All the agents behind the same server. */
    private readonly peers: () => readonly AgentEnd[] = () => [],
  ) {
    this.calls = new Calls(send);
  }

  get hasUnkeyedPrompt(): boolean {
    return [...this.sessions.values()].some(({ unkeyedPrompts }) => unkeyedPrompts > 0);
  }

  /** The clients that have work under way here which no keyed turn covers. */
  get clientsAtWork(): ClientEnd[] {
    return [...this.sessions.values()].flatMap(({ client, turn, busy, unkeyedPrompts }) =>
      client?.open && (unkeyedPrompts > 0 || (busy && turn === null)) ? [client] : [],
    );
  }

  /** Whether it may open this session, or start a turn in it. */
  takes(sessionId: string | undefined): boolean {
    return this.phase === "serving" && !this.isElsewhere(sessionId);
  }

  /** Two agents on one session is how a prompt comes to run twice. */
  isElsewhere(sessionId: string | undefined): boolean {
    return this.peers().some(
      (peer) => peer !== this && peer.phase === "retiring" && isInUse(peer.find(sessionId)),
    );
  }

  /** False if the old agent that has the session does not stop soon. */
  async handover(sessionId: string | undefined): Promise<boolean> {
    const deadline = this.clock.monotonic() + HANDOVER_MS;
    while (this.isElsewhere(sessionId) && this.clock.monotonic() < deadline) await sleep(this.clock, POLL_MS);
    return !this.isElsewhere(sessionId);
  }

  /** For a request that other work waits behind. It always ends, if need be with an error of our own. */
  async call(request: Envelope, client: ClientEnd | null = null): Promise<Message> {
    const { waiting } = this;
    if (waiting === null) return GONE;
    const answered = new Promise<Message>((resolve) => {
      waiting.add(resolve);
      this.pass(request, client, (reply) => {
        waiting.delete(resolve);
        resolve(reply);
      });
    });
    return (await within(this.clock, START_MS, answered)) ?? UNANSWERED;
  }

  /** Fails each `call`, open or yet to come. Whatever waited for an agent that has ended would wait for good. */
  hangUp(): void {
    for (const resolve of this.waiting ?? []) resolve(GONE);
    this.waiting = null;
  }

  /** Takes in the reply to `initialize`, and gives it with the extension's capability added. */
  greeted(reply: Message, ledgerId: string): Message {
    if (reply.result === undefined || reply.result === null) return reply;
    this.traits = traitsIn(reply.result);
    const greeting = fieldsOf(reply.result);
    const field = this.traits.isV2 ? "capabilities" : "agentCapabilities";
    const capabilities = withMeta(greeting[field], {
      ...fieldsOf(metaIn(greeting[field])),
      version: EXTENSION_VERSION,
      ledgerId,
    });
    return { ...reply, result: { ...greeting, [field]: capabilities } };
  }

  session(id: string): SessionView {
    const view = this.sessions.get(id) ?? {
      opened: null,
      client: null,
      turn: null,
      unkeyedPrompts: 0,
      busy: false,
      background: [],
      commandList: null,
      openLoads: new Set(),
      replaysUntil: 0,
    };
    this.sessions.set(id, view);
    return view;
  }

  /** The session that a message is about. A sub-agent's messages belong to its parent. */
  find(id: string = ""): SessionView | undefined {
    return this.sessions.get(this.subAgents.rootOf(id));
  }

  /**
   * The sessions that a request of the agent's may be for. One that is closed still has its own late requests. One that
   * was never announced, as some agents' sub-agents have, belongs to a session that is at work.
   */
  sessionsAsking(id: string): Pick<SessionView, "client" | "turn">[] {
    const known = this.find(id);
    if (known !== undefined) return [known];
    if (this.lastClients.has(id)) return [{ client: this.lastClients.get(id)?.deref() ?? null, turn: null }];
    return [...this.sessions.values()].filter(
      ({ turn, unkeyedPrompts }) => turn !== null || unkeyedPrompts > 0,
    );
  }

  /** Keeps up with a `session/update`. */
  follow({ sessionId: id = "", params, update }: AgentUpdate): void {
    const view = this.sessions.get(id);
    if (view !== undefined) {
      view.busy = isBusyAfter(update.fields, view.busy);
      if (update.kind === "state") view.background = update.background ?? view.background;
      if (update.kind === "commands") view.commandList = params;
      if (this.mayReplayLate(view) && roleOf(update.name) !== null) this.expectReplay(view);
    }
    const child = update.kind === "sub-agent" ? update.sessionId : undefined;
    if (child !== undefined && !this.sessions.has(child)) this.subAgents.add(child, id);
  }

  /** Sends a request, and keeps up with what it does to its session. `client` gets the session's messages. */
  pass(request: Envelope, client: ClientEnd | null, onReply: (reply: Message) => void): void {
    const { sessionId } = request;
    const view = sessionId === undefined ? undefined : this.session(sessionId);
    const prompts = Number(request.method === "session/prompt");
    if (view !== undefined) Object.assign(view, { client, unkeyedPrompts: view.unkeyedPrompts + prompts });
    if (REOPENS_SESSION.includes(request.method)) view?.openLoads.add(request);
    this.calls.make(request.raw, client, (reply) => {
      if (view !== undefined) view.unkeyedPrompts -= prompts;
      view?.openLoads.delete(request);
      this.learn(request, reply, client);
      onReply(reply);
    });
  }

  mayBeReplaying(view: SessionView): boolean {
    return view.openLoads.size > 0 || this.mayReplayLate(view);
  }

  /** False if the replay outlasts the time that a client gives to a load. */
  async endOfReplay(view: SessionView, client: ClientEnd): Promise<boolean> {
    const deadline = this.clock.monotonic() + START_MS;
    while (client.open && this.mayBeReplaying(view)) {
      if (this.clock.monotonic() > deadline) {
        // A load that is never answered must not close its session for good. One that still replays is waited for.
        view.openLoads.clear();
        this.expectReplay(view);
        return false;
      }
      await sleep(this.clock, POLL_MS);
    }
    return true;
  }

  /** Whoever loaded the session waits for the end of its replay before a prompt, so a turn shows that it is over. */
  private mayReplayLate(view: SessionView): boolean {
    return view.turn === null && view.unkeyedPrompts === 0 && this.clock.monotonic() < view.replaysUntil;
  }

  private expectReplay(view: SessionView): void {
    view.replaysUntil = this.clock.monotonic() + LATE_QUIET_MS;
  }

  private learn(
    { method, params, sessionId }: Envelope,
    { result }: Message,
    client: ClientEnd | null,
  ): void {
    const opens = OPENS_SESSION.includes(method);
    const id = (opens ? sessionIdIn(result) : undefined) ?? sessionId;
    if (id === undefined) return;
    const view = this.session(id);
    if (opens && result !== undefined) Object.assign(view, { opened: fieldsOf(result), client });
    const replays = method === "session/load" || params.replayFrom !== undefined;
    if (replays && result !== undefined) this.expectReplay(view);
    if (ENDS_SESSION.includes(method)) view.opened = null;
    this.tidy(id);
  }

  /** Forgets a session that is not open and not in use, so that a client cannot fill memory with ids. */
  tidy(id: string): void {
    const view = this.sessions.get(id);
    if (view === undefined || isInUse(view)) return;
    this.sessions.delete(id);
    setRecent(this.lastClients, PAST_SESSIONS, id, view.client && new WeakRef(view.client));
    this.subAgents.deleteAllOf(id);
  }
}
