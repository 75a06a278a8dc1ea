import { setRecent } from "../base/recent.js";
import { ACTION_RESULT, MODEL_RETRY, WITNESS } from "../core/actions.js";
import type { LateListener, TurnListener } from "../core/agent-client.js";
import { fieldsOf } from "../core/fields.js";
import { ACCEPTED, sessionIdIn } from "./extension.js";
import type { LiveTurn } from "./live-turn.js";
import type { LateReplay, ReplayReader } from "./replay-reader.js";
import { actionResult, readNotification, witnessReport } from "./schemas.js";
import { SessionSettings } from "./session-settings.js";
import { PAST_SESSIONS, SubAgents } from "./sub-agents.js";
import { backgroundIn, isBusyAfter } from "./v2-turn.js";

export interface OpenSession {
  readonly settings: SessionSettings;
  /** While it is set, updates are history and not output. */
  replay: ReplayReader | null;
  /** What its last load has yet to replay. */
  lateReplay: LateReplay | null;
  turn: LiveTurn | null;
  /** On v2, whether it has foreground work, and what it has in the background. */
  busy: boolean;
  background: readonly string[];
  /** The slash commands that the agent has listed, in this session or another. */
  readonly commands: ReadonlySet<string>;
}

/** The sessions whose work a session's id may stand for. */
export interface Owners {
  readonly ids: readonly string[];
  /** The agent has not said whose it is, so these are the sessions that are at work now. */
  readonly isGuess: boolean;
}

/** The sessions of one connection. It takes each of the agent's messages to the one that it is about. */
export class Sessions {
  /** A session has sent a message of the agent's while it had no turn and no load, as a start-up banner does. */
  hasSpokenUnasked = false;
  private readonly open = new Map<string, OpenSession>();
  private readonly subAgents = new SubAgents();
  /** By an id that names no known session, the owners that `pin` gave it. */
  private readonly pinned = new Map<string, readonly string[]>();
  /** The sessions that have had a turn, open or closed, the oldest first. */
  private readonly past = new Map<string, LateListener | undefined>();
  /** By tool call, the turns that have been charged with a request which is only one's. */
  private readonly shared = new Map<string, readonly LiveTurn[]>();
  /** A session's list can come before we know its id, with the response that opens it or ahead of that. */
  private readonly commands = new Set<string>();

  constructor(private readonly lateTurn: (sessionId: string, listener: TurnListener) => LiveTurn) {}

  find(id: string | undefined): OpenSession | undefined {
    return id === undefined ? undefined : this.open.get(this.subAgents.rootOf(id));
  }

  of(id: string): OpenSession {
    return this.open.get(id) ?? this.reset(id);
  }

  reset(id: string): OpenSession {
    const settings = new SessionSettings(id);
    const session = {
      settings,
      replay: null,
      lateReplay: null,
      turn: null,
      busy: false,
      background: [],
      commands: this.commands,
    };
    this.open.set(id, session);
    this.subAgents.delete(id);
    return session;
  }

  forget(id: string): void {
    this.open.delete(id);
  }

  /** The session's turn is over. `late` takes any request that still comes in it. */
  turnEnded(id: string, late: LateListener | undefined): void {
    const forgotten = setRecent(this.past, PAST_SESSIONS, id, late);
    if (forgotten !== undefined) this.subAgents.deleteAllOf(forgotten);
    if (this.shared.size > 0 && this.turns.length === 0) this.shared.clear();
  }

  get turns(): LiveTurn[] {
    return [...this.open.values()].flatMap(({ turn }) => turn ?? []);
  }

  notified(method: string, params: unknown): void {
    if (method === "session/update") {
      this.updated(params);
      return;
    }
    const turn = this.find(sessionIdIn(params))?.turn;
    if (method === ACCEPTED) turn?.accepted(fieldsOf(params).key);
    const { at } = fieldsOf(params);
    if (method === MODEL_RETRY && typeof at === "number") turn?.listener.waitsForModel?.(at);
    // A ledger has answered it for us.
    const report = method === WITNESS ? witnessReport.safeParse(params).data : undefined;
    if (report !== undefined) void turn?.listener.witnessed(report);
    const result = method === ACTION_RESULT ? actionResult.safeParse(params).data : undefined;
    if (result !== undefined) turn?.listener.report({ type: "action-result", result });
  }

  private updated(params: unknown): void {
    const data = readNotification(params);
    if (data === undefined) return;
    const { sessionId, update } = data;
    const type = update.sessionUpdate;
    const session = this.find(sessionId);
    if (type === "agent_message_chunk" && !session?.turn && !session?.replay && !this.past.has(sessionId))
      this.hasSpokenUnasked = true;
    const raw = fieldsOf(fieldsOf(params).update);
    if (type === "available_commands_update")
      for (const name of commandsIn(raw.availableCommands)) this.commands.add(name);
    if (session === undefined) return;
    const isOwn = !this.subAgents.has(sessionId);
    const child = type === "subagent_update" ? sessionIdIn(raw) : undefined;
    if (child !== undefined && !this.open.has(child)) this.subAgents.add(child, sessionId);
    if (isOwn && type === "state_update") {
      session.busy = isBusyAfter(raw, session.busy);
      session.background = backgroundIn(raw) ?? session.background;
    }
    if (session.replay !== null) {
      if (isOwn) session.replay.take(update);
      return;
    }
    if (isOwn && session.lateReplay?.claims(update)) return;
    const changed = isOwn ? session.settings.follow(update) : null;
    if (changed !== null)
      session.turn?.listener.report({ type: "settings", changes: changed.settings, isMode: changed.isMode });
    if (update.toolCallId !== undefined) this.claim(update.toolCallId, session.turn);
    session.turn?.update(update, params, isOwn, this.subAgents.isGuess(sessionId));
  }

  /** A session that reports a call owns it, so the other turns are free of it. */
  private claim(id: string, owner: LiveTurn | null): void {
    for (const turn of this.shared.get(id) ?? [])
      if (turn !== owner) turn.listener.report({ type: "disowned", id });
    this.shared.delete(id);
  }

  /**
   * A session that the caller knows is its own owner, and owns the sub-agents that it announced. Some agents announce
   * none. Such a session belongs to the turns that have reported this tool call, or else to any turn that is running.
   */
  ownersOf(sessionId: string, isKnown: (id: string) => boolean, toolCallId?: string): Owners {
    const root = this.subAgents.rootOf(sessionId);
    const ids = isKnown(root) ? [root] : (this.pinned.get(root) ?? this.pinned.get(sessionId));
    if (ids !== undefined) return { ids, isGuess: false };
    const running = this.turns.filter(({ isLate }) => !isLate);
    const naming = running.filter(({ tools }) => tools.has(toolCallId));
    return { ids: (naming.length > 0 ? naming : running).map((turn) => turn.sessionId), isGuess: true };
  }

  /** From now on `ownersOf` gives these in place of a guess. Until `attach`, the session's updates reach no turn. */
  pin(sessionId: string, owners: readonly string[]): void {
    setRecent(this.pinned, PAST_SESSIONS, sessionId, owners);
  }

  /** The session has made a request that can only be `owner`'s, so its updates and results go there from now on. */
  attach(sessionId: string, owner: string): void {
    const root = this.subAgents.rootOf(sessionId);
    if (root !== owner) this.subAgents.add(root, owner, true);
  }

  /** The turn that a request of the agent's belongs to, or each turn that it may belong to. */
  turnsFor(sessionId: string | undefined, toolCallId: string | undefined): LiveTurn[] {
    if (sessionId === undefined) return this.turns.length === 1 ? this.turns : [];
    const isKnown = (id: string): boolean => this.open.has(id) || this.past.has(id);
    const { ids, isGuess } = this.ownersOf(sessionId, isKnown, toolCallId);
    const turns = ids.flatMap((id) => this.open.get(id)?.turn ?? this.startLateTurn(id) ?? []);
    if (isGuess && ids.length === 1) this.attach(sessionId, ids[0] as string);
    else if (turns.length > 1 && toolCallId !== undefined) this.shared.set(toolCallId, turns);
    return turns;
  }

  private startLateTurn(id: string): LiveTurn | null {
    const wasOpen = this.open.has(id);
    const listener = this.past.get(id)?.(() => {
      if (session.turn !== turn) return;
      session.turn = null;
      if (!wasOpen) this.forget(id);
    });
    if (!listener) return null;
    const session = this.of(id);
    const turn = this.lateTurn(id, listener);
    session.turn = turn;
    return turn;
  }
}

function commandsIn(listed: unknown): string[] {
  const names = Array.isArray(listed) ? listed.map((command) => fieldsOf(command).name) : [];
  return names.filter((name) => typeof name === "string").map((name) => name.replace(/^\//, ""));
}
