import { ACCEPTED, fieldsOf, sessionIdIn } from "./extension.js";
import type { LiveTurn } from "./live-turn.js";
import type { ReplayReader } from "./replay-reader.js";
import { permissionRequest, readNotification } from "./schemas.js";
import { SessionSettings } from "./session-settings.js";
import { isBusyAfter } from "./v2-turn.js";

export interface OpenSession {
  readonly settings: SessionSettings;
  /** While it is set, updates are history and not output. */
  replay: ReplayReader | null;
  turn: LiveTurn | null;
  /** On v2, whether it has foreground work. */
  busy: boolean;
}

/** The sessions of one connection. It takes each of the agent's messages to the one that it is about. */
export class Sessions {
  private readonly open = new Map<string, OpenSession>();
  /** A sub-agent's session belongs to the one that started it. */
  private readonly parents = new Map<string, string>();

  find(id: string | undefined): OpenSession | undefined {
    return id === undefined ? undefined : this.open.get(this.parents.get(id) ?? id);
  }

  of(id: string): OpenSession {
    return this.open.get(id) ?? this.reset(id);
  }

  reset(id: string): OpenSession {
    const session = { settings: new SessionSettings(id), replay: null, turn: null, busy: false };
    this.open.set(id, session);
    return session;
  }

  forget(id: string): void {
    this.open.delete(id);
    for (const [child, parent] of this.parents) if (parent === id) this.parents.delete(child);
  }

  notified(method: string, params: unknown): void {
    if (method === ACCEPTED) this.find(sessionIdIn(params))?.turn?.accepted(fieldsOf(params).key);
    const data = method === "session/update" ? readNotification(params) : undefined;
    const session = this.find(data?.sessionId);
    if (data === undefined || session === undefined) return;
    const { sessionId, update } = data;
    const raw = fieldsOf(fieldsOf(params).update);
    const isOwn = !this.parents.has(sessionId);
    const child = update.sessionUpdate === "subagent_update" ? sessionIdIn(raw) : undefined;
    if (child !== undefined && !this.open.has(child))
      this.parents.set(child, this.parents.get(sessionId) ?? sessionId);
    if (isOwn) session.busy = isBusyAfter(raw, session.busy);
    if (session.replay !== null) {
      if (isOwn) session.replay.take(update);
      return;
    }
    const changed = isOwn ? session.settings.follow(update) : null;
    if (changed !== null) session.turn?.listener.settingsChanged(changed.settings, changed.isMode);
    session.turn?.update(update, params, isOwn);
  }

  /** Gives the turn that a request of the agent's belongs to. */
  async requested(method: string, params: unknown): Promise<LiveTurn | undefined> {
    const session = this.find(sessionIdIn(params));
    const turn = session?.turn ?? undefined;
    turn?.listener.heard(!method.startsWith("_") && turn.isUnderWay);
    if (session === undefined && method === "session/request_permission") await this.denyStray(params);
    return turn;
  }

  /** A request in a session that we never heard of may be the work of any open turn. */
  private async denyStray(params: unknown): Promise<void> {
    const turns = [...this.open.values()].flatMap(({ turn }) => turn ?? []);
    await Promise.all(
      turns.map(({ listener, tools }) => {
        const { action } = tools.merge(permissionRequest.safeParse(params).data?.toolCall ?? {});
        return listener.deny(
          action,
          `"${action.title}" was denied, as it came from a session that is not ours`,
        );
      }),
    );
  }
}
