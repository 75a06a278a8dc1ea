import { AcpClient, type ClientParts } from "../acp/client.js";
import { sessionIdIn } from "../acp/extension.js";
import type { LiveTurn } from "../acp/live-turn.js";
import { sessionState } from "../acp/schemas.js";
import type { Opener } from "../acp/target.js";
import type { OpenedTurn, Outgoing, Replay, ReplayNeed, TurnListener } from "../core/agent-client.js";
import { START_MS } from "../core/limits.js";
import type { Settings } from "../core/model.js";
import type { Failure } from "../core/verdicts.js";
import type { Editor, EditorSession } from "./editor.js";
import { Relay, type RelayTurns } from "./relay.js";

/** How many sub-agents and closed sessions are remembered. The oldest go first. */
const OWNERS_KEPT = 1_000;

/** The outbox's own ACP client, on a link that it shares with an editor. */
export class RelayedClient extends AcpClient implements RelayTurns {
  /** The sessions that have a turn of ours, by the agent's id. */
  private readonly running = new Set<string>();
  /** For an id that names none of the editor's sessions: the sessions whose work it may be. */
  private readonly owners = new Map<string, readonly string[]>();

  constructor(
    parts: Omit<ClientParts, "openLink"> & Opener,
    private readonly editor: Editor,
  ) {
    // The base class opens the link before this object can be named. No message arrives that early.
    const turns: RelayTurns = {
      turnIn: (agentId) => this.turnIn(agentId),
      turnOf: (session) => this.turnOf(session),
      ownersOf: (params) => this.ownersOf(params),
      paused: (resumed) => this.paused(resumed),
    };
    super({
      ...parts,
      openLink: (delivery) => new Relay(editor, parts.openLink, delivery, turns, parts.clock),
    });
  }

  get relay(): Relay {
    return this.wire.link as Relay;
  }

  turnIn(agentId: string | undefined): LiveTurn | undefined {
    return this.sessions.find(agentId)?.turn ?? undefined;
  }

  turnOf(session: EditorSession): LiveTurn | undefined {
    return this.turnIn(session.agentId);
  }

  /** A session that was never announced is a sub-agent of a turn that was running when it first spoke. */
  ownersOf(params: unknown): EditorSession[] {
    const id = sessionIdIn(params);
    if (id === undefined) return [];
    const named = this.editor.sessionOfAgent(id) ?? this.parentOf(id);
    if (named !== undefined) return [named];
    if (!this.owners.has(id) && this.running.size > 0) this.setOwners(id, [...this.running]);
    return (this.owners.get(id) ?? []).flatMap((owner) => this.editor.sessionOfAgent(owner) ?? []);
  }

  /** For a sub-agent that was announced. */
  private parentOf(id: string): EditorSession | undefined {
    const parent = this.sessions.find(id);
    return parent && [...this.editor.sessions].find(({ agentId }) => this.sessions.find(agentId) === parent);
  }

  private setOwners(id: string, owners: readonly string[]): void {
    this.owners.set(id, owners);
    if (this.owners.size > OWNERS_KEPT) this.owners.delete(this.owners.keys().next().value as string);
  }

  paused(resumed: Promise<void>): void {
    for (const agentId of this.running) void this.turnIn(agentId)?.listener.owing(resumed);
  }

  /** The link has died under the turns that are running. With a ledger they go on, and are joined again. */
  announce(failure: Failure): void {
    if (this.inputClosed || this.ledger !== null) return;
    for (const agentId of this.running) this.editor.sessionOfAgent(agentId)?.prompt?.interrupted(failure);
  }

  /** Takes in a session that the editor has opened. */
  adopt(agentId: string, result: unknown): void {
    this.sessions.of(agentId).settings.learn(sessionState.parse(result), false);
  }

  /** Forgets a session that the editor has closed, once its turn is over. */
  release({ id, agentId }: EditorSession): void {
    // What it may still ask is nobody else's.
    this.setOwners(agentId, []);
    this.relay.requests.terminals.forgetSession(id);
    if (!this.running.has(agentId)) this.leaveSession(agentId);
  }

  /** On v2, whether the session has foreground work. */
  isBusy(agentId: string): boolean {
    return this.sessions.find(agentId)?.busy === true;
  }

  override async greet(): Promise<void> {
    await super.greet();
    await this.editor.setup.repeat(({ method, raw }) => this.wire.call(method, raw.params, START_MS));
  }

  /** What the editor sends is the agent's to judge. */
  override objection(): null {
    return null;
  }

  override newSession(cwd: string, key: string | null, conversation: string | null): Promise<string> {
    this.relay.replacing = this.editor.session(conversation ?? undefined);
    return super.newSession(cwd, key, conversation);
  }

  override async reopenSession(agentId: string, cwd: string, need: ReplayNeed): Promise<Replay | null> {
    this.relay.loading.add(agentId);
    try {
      const replay = await super.reopenSession(agentId, cwd, need);
      if (replay === null || this.editor.sessionOfAgent(agentId)?.log.knowsHistory) return replay;
      // An empty replay can show that the session was reset. It lacks the earlier turns, so it is not complete.
      return replay.chunks.length > 0 ? null : { ...replay, complete: false };
    } finally {
      this.relay.loading.delete(agentId);
    }
  }

  /** The model goes first, since the options that an agent offers depend on it. */
  override async restore(agentId: string, remembered: Settings): Promise<Settings> {
    await this.editor
      .sessionOfAgent(agentId)
      ?.setup.repeat(({ method, params }) =>
        this.wire.call(method, { ...params, sessionId: agentId }, START_MS),
      );
    return super.restore(agentId, remembered);
  }

  override startTurn(outgoing: Outgoing, listener: TurnListener): OpenedTurn | null {
    const agentId = outgoing.sessionId;
    const opened = super.startTurn(outgoing, listener);
    if (opened === null) return null;
    const prompt = this.editor.sessionOfAgent(agentId)?.prompt;
    if (prompt) prompt.tools = this.turnIn(agentId)?.tools ?? null;
    this.running.add(agentId);
    if (this.relay.editorDrained !== null) void listener.owing(this.relay.editorDrained);
    const detach = (): void => {
      opened.detach();
      if (this.turnIn(agentId) !== undefined) return;
      this.running.delete(agentId);
      if (this.editor.sessionOfAgent(agentId) === undefined) this.leaveSession(agentId);
    };
    return { ...opened, detach };
  }
}
