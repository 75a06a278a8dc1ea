// The sessions of one agent, as far as the messages that pass show them.
import type { Session, Turn } from "./calls.js";

export function newTurn(state: Turn["state"]): Turn {
  return { state, live: null, isOnRecord: Promise.resolve(false), calls: new Map() };
}

export class Sessions {
  /** A sub-agent's id leads to the session that started it. */
  readonly #byId = new Map<string, Session>();

  find(id: unknown): Session | undefined {
    return this.#byId.get(String(id));
  }

  /** Those with a turn under way. */
  open(): Session[] {
    return this.all().filter(({ turn }) => turn.state === "open");
  }

  all(): Session[] {
    return [...new Set(this.#byId.values())];
  }

  /** Also those whose turn has failed, since an agent may work on after an error. */
  unfinished(): Session[] {
    return this.all().filter(({ turn }) => turn.state === "open" || turn.state === "failed");
  }

  add(id: string, cwd: string, relayed: Set<string>): Session {
    const session = this.#byId.get(id) ?? { id, cwd, relayed, turn: newTurn("ended") };
    Object.assign(session, { cwd, relayed });
    this.#byId.set(id, session);
    return session;
  }

  addChild(id: string, parent: Session): void {
    if (!this.#byId.has(id)) this.#byId.set(id, parent);
  }

  remove(session: Session): void {
    for (const [id, each] of this.#byId) if (each === session) this.#byId.delete(id);
  }
}
