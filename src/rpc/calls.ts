import type { Message } from "../core/link.js";

interface Call {
  readonly origin: unknown;
  readonly originalId: unknown;
  readonly onReply: (reply: Message) => void;
}

/** Under any other id, such as an object, the reply could not be matched to its request. */
function comesBackEqual(id: unknown): boolean {
  return (
    typeof id === "string" ||
    id === null ||
    (typeof id === "number" && Math.abs(id) <= Number.MAX_SAFE_INTEGER)
  );
}

/** The requests that are open toward one peer, for a relay that passes on those of others. */
export class Calls {
  private readonly open = new Map<unknown, Call>();
  private made = 0;

  /** `send` gives false if nothing was written. */
  constructor(private readonly send: (message: Message) => unknown) {}

  get size(): number {
    return this.open.size;
  }

  /** A request keeps its own id unless that is taken or unfit, so that what passes through is unchanged. */
  make(request: Message, origin: unknown, onReply: Call["onReply"]): boolean {
    let { id } = request;
    while (!comesBackEqual(id) || this.open.has(id)) id = `acp-retry:${++this.made}`;
    this.open.set(id, { origin, originalId: request.id, onReply });
    const sent = this.send(Object.assign({ jsonrpc: "2.0" }, request, { id })) !== false;
    if (!sent) this.open.delete(id);
    return sent;
  }

  /** False if it answers no open request. */
  take(reply: Message): boolean {
    const call = this.open.get(reply.id);
    this.open.delete(reply.id);
    call?.onReply(reply);
    return call !== undefined;
  }

  /** The id under which a request of that origin went out, if it is still open. */
  idOf(origin: unknown, originalId: unknown): unknown {
    for (const [id, call] of this.open)
      if (call.origin === origin && call.originalId === originalId) return id;
    return undefined;
  }

  /** The ids of that origin's open requests. */
  idsOf(origin: unknown): unknown[] {
    return [...this.open].flatMap(([id, call]) => (call.origin === origin ? [id] : []));
  }

  /** Gives each open request the same reply. */
  endAll(reply: Message): void {
    for (const id of [...this.open.keys()]) this.take({ ...reply, jsonrpc: "2.0", id });
  }
}
