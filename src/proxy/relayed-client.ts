import { AcpClient, type ClientParts } from "../acp/client.js";
import { sessionIdIn } from "../acp/extension.js";
import { sessionState } from "../acp/schemas.js";
import type { Replay, ReplayNeed } from "../core/agent-client.js";
import { START_MS } from "../core/limits.js";
import type { Caller } from "./caller.js";
import type { Relay } from "./relay.js";

/** The outbox's own ACP dialect, on a link that it shares with a caller. */
export class RelayedClient extends AcpClient {
  constructor(
    parts: ClientParts,
    private readonly caller: Caller,
  ) {
    super(parts);
    this.relay.turnIn = (params) => this.sessions.find(sessionIdIn(params))?.turn ?? undefined;
  }

  get relay(): Relay {
    return this.wire.link as Relay;
  }

  /** Takes in a session that the caller has opened. */
  adopt(id: string, result: unknown): void {
    this.sessions.of(id).settings.learn(sessionState.parse(result), false);
  }

  hasTurn(id: string): boolean {
    return (this.sessions.find(id)?.turn ?? null) !== null;
  }

  /** On v2, whether the session has foreground work. */
  isBusy(id: string): boolean {
    return this.sessions.find(id)?.busy === true;
  }

  override async greet(): Promise<void> {
    await super.greet();
    const { login } = this.caller;
    // If it fails, the agent asks for a login again, and the caller is there to give one.
    if (login !== null) await this.wire.call(String(login.method), login.params, START_MS).catch(() => {});
  }

  /** What the caller sends is the agent's to judge. */
  override objection(): null {
    return null;
  }

  override newSession(cwd: string, key: string | null, conversation: string | null): Promise<string> {
    this.relay.replacing = this.caller.threads.get(conversation ?? "");
    return super.newSession(cwd, key, conversation);
  }

  override async reopenSession(sessionId: string, cwd: string, need: ReplayNeed): Promise<Replay | null> {
    this.relay.loading.add(sessionId);
    try {
      const replay = await super.reopenSession(sessionId, cwd, need);
      const isOpaque = this.caller.threadOfAgent({ sessionId })?.isOpaque === true;
      if (!isOpaque || replay === null) return replay;
      // An empty replay can show that the session was reset. It lacks the earlier turns, so it is not complete.
      return replay.chunks.length > 0 ? null : { ...replay, complete: false };
    } finally {
      this.relay.loading.delete(sessionId);
    }
  }
}
