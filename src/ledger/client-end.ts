import type { Stream } from "@agentclientprotocol/sdk";
import type { Message } from "../core/link.js";
import { Calls } from "../rpc/calls.js";
import { checkedFrames } from "../rpc/frames.js";
import { INTERNAL_ERROR, INVALID_REQUEST } from "../rpc/peer.js";
import { CONGESTED_CHARACTERS } from "./limits.js";

/** What a queued message costs beyond its text, so that a flood of small ones counts too. */
const OVERHEAD_CHARACTERS = 256;

const NO_FRAME = { code: INVALID_REQUEST, message: "Invalid request: it is not JSON-RPC 2.0" };

export interface ClientTransport {
  /** Resolves once the message is on its way. */
  write(message: Message): Promise<void>;
  close(): void;
}

/** One client of a ledger. */
export class ClientEnd {
  /** The agent's requests that it has yet to answer. */
  readonly calls = new Calls((message) => void this.send(message));
  /** Its own requests that have no answer yet. */
  owed = 0;
  /** Its notifications that wait for the store, or for their turn. */
  queued = 0;
  open = true;
  /** It has named the extension in its `initialize`. */
  knowsExtension = false;
  private backlog = 0;
  private lastWrite: Promise<void> = Promise.resolve();
  private readonly onLeave = new Set<() => void>();

  constructor(
    private readonly transport: ClientTransport,
    readonly caller: string,
    private readonly maxBacklog: number,
  ) {}

  get congested(): boolean {
    return this.backlog > CONGESTED_CHARACTERS;
  }

  /** Resolves when all that was sent is on its way, or the client has left. */
  drained(): Promise<void> {
    return new Promise((resolve) => {
      const unwatch = this.watch(resolve);
      void this.lastWrite.then(() => {
        unwatch();
        resolve();
      });
    });
  }

  /** The messages in what it sent. A batch is taken apart, or a prompt in it would pass the ledger by. */
  messagesIn(value: unknown): Message[] {
    const frames = checkedFrames(value);
    if (frames === null) this.leave();
    else if (frames.length === 0) this.send({ jsonrpc: "2.0", id: null, error: NO_FRAME });
    return frames ?? [];
  }

  send(message: Message, characters: number = JSON.stringify(message).length): void {
    if (!this.open) return;
    const free = this.reserve(characters);
    this.lastWrite = this.transport.write(message).then(free, () => this.leave());
  }

  /** Counts memory that is held for this client. Gives a function that frees it. */
  reserve(characters: number): () => void {
    const cost = characters + OVERHEAD_CHARACTERS;
    if (this.backlog > this.maxBacklog) this.leave();
    this.backlog += cost;
    return () => {
      this.backlog -= cost;
    };
  }

  /** Answers one of its requests, with the `result` or `error` of `reply`. */
  reply(id: unknown, reply: Message): void {
    if (id === undefined) return;
    this.owed--;
    this.send({ ...reply, jsonrpc: "2.0", id });
  }

  /** Gives a function that ends the watch. */
  watch(onLeave: () => void): () => void {
    if (!this.open) queueMicrotask(onLeave);
    this.onLeave.add(onLeave);
    return () => this.onLeave.delete(onLeave);
  }

  leave(): void {
    if (!this.open) return;
    this.open = false;
    this.calls.endAll({ error: { code: INTERNAL_ERROR, message: "The client left before it answered" } });
    for (const tell of [...this.onLeave]) tell();
    this.transport.close();
  }
}

/** A client at the other end of a stream. Its leaving closes both directions. */
export class StreamClient extends ClientEnd {
  private readonly reader: ReadableStreamDefaultReader<unknown>;

  constructor(stream: Stream, caller: string, maxBacklog: number) {
    const writer = (stream.writable as WritableStream<unknown>).getWriter();
    const reader = stream.readable.getReader();
    const close = (): void => void Promise.allSettled([writer.close(), reader.cancel()]);
    super({ write: (message) => writer.write(message), close }, caller, maxBacklog);
    this.reader = reader;
  }

  /** The messages that it sends next, or null once its stream has ended or failed. */
  read(): Promise<Message[] | null> {
    return this.reader.read().then(
      ({ done, value }) => (done ? null : this.messagesIn(value)),
      () => null,
    );
  }
}
