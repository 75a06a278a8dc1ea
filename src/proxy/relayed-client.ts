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

/** The outbox's own ACP client, on a link that it shares with an editor. */
export class RelayedClient extends AcpClient implements RelayTurns {
  constructor(
    parts: Omit<ClientParts, "openLink"> & Opener,
    private readonly editor: Editor,
  ) {
    // The base class opens the link before this object can be named. No message arrives that early.
    const turns: RelayTurns = {
      turnIn: (agentId) => this.turnIn(agentId),
      turnOf: (session) => this.turnOf(session),
      ownersOf: (params) => this.ownersOf(params),
      askersOf: (params) => this.askersOf(params),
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
    const named = this.editor.sessionOfAgent(id);
    if (named !== undefined) return [named];
    const isEditors = (each: string): boolean => this.editor.sessionOfAgent(each) !== undefined;
    const { ids, isGuess } = this.sessions.ownersOf(id, isEditors);
    if (isGuess && ids.length > 0) this.sessions.pin(id, ids);
    return ids.flatMap((owner) => this.editor.sessionOfAgent(owner) ?? []);
  }

  /** Only a request attaches a session to its owner. Mere updates may be those of one that the editor is loading. */
  askersOf(params: unknown): EditorSession[] {
    const id = sessionIdIn(params);
    const owners = this.ownersOf(params);
    const owner = owners.length === 1 ? owners[0] : undefined;
    if (id !== undefined && owner !== undefined && this.editor.sessionOfAgent(id) === undefined)
      this.sessions.attach(id, owner.agentId);
    return owners;
  }

  paused(resumed: Promise<void>): void {
    for (const { listener } of this.sessions.turns) void listener.owing(resumed);
  }

  /** The link has died under the turns that are running. With a ledger they go on, and are joined again. */
  announce(failure: Failure): void {
    if (this.inputClosed || this.ledger !== null) return;
    for (const { sessionId } of this.sessions.turns)
      this.editor.sessionOfAgent(sessionId)?.prompt?.interrupted(failure);
  }

  /** Takes in a session that the editor has opened. */
  adopt(agentId: string, result: unknown): void {
    this.sessions.of(agentId).settings.learn(sessionState.parse(result), false);
  }

  /** Forgets a session that the editor has closed, once its turn is over. */
  release({ id, agentId }: EditorSession): void {
    // What it may still ask is nobody else's.
    this.sessions.pin(agentId, []);
    this.relay.requests.terminals.forgetSession(id);
    if (this.turnIn(agentId) === undefined) this.leaveSession(agentId);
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
    if (this.relay.editorDrained !== null) void listener.owing(this.relay.editorDrained);
    const detach = (): void => {
      opened.detach();
      if (this.turnIn(agentId) !== undefined) return;
      if (this.editor.sessionOfAgent(agentId) === undefined) this.leaveSession(agentId);
    };
    return { ...opened, detach };
  }
}
