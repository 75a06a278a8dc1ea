import { resolve } from "node:path";
import type { Stream } from "@agentclientprotocol/sdk";
import * as z from "zod";
import { warnerOf } from "../base/callbacks.js";
import { callable, check } from "../base/check.js";
import { parseDuration } from "../core/duration.js";
import { AcpRetryError } from "../core/errors.js";
import type { Loss } from "../core/ledger.js";
import type { Message } from "../core/link.js";
import { checkedFrames, TOO_DEEP } from "../rpc/frames.js";
import { DEFAULT_LEDGER, openLedgerStore } from "../store/open-store.js";
import { StreamClient } from "./client-end.js";
import { Gateway } from "./gateway.js";
import { Ledger } from "./ledger.js";
import { DEFAULT_RETAIN } from "./limits.js";
import { refusalFor } from "./refusals.js";

export interface LedgerOptions {
  /** The ledger's file, or a `postgres://` URL. Several processes may share it. Default: `.acp-retry/ledger.db`. */
  db?: string;
  /** Who is at the other end, as your transport has authenticated it. Callers do not share keys. */
  caller?: string;
  /** How long a turn can be replayed after its end, such as "30d". Its key is kept for good. Default: "7d". */
  retain?: string;
  /** Default: `process.emitWarning`. */
  onWarning?: (message: string) => void;
}

const optionsSchema = z
  .strictObject({ db: z.string().min(1), caller: z.string(), retain: z.string(), onWarning: callable })
  .partial();

const AGENT_CLOSED: Loss = { cause: "link-closed", detail: "the agent closed its connection", mayGoOn: true };

interface Shared {
  readonly opened: Promise<{ ledger: Ledger; owner: string }>;
  users: number;
}

/** The connections of one process share a ledger, so that one can join another's turn without a delay. */
const shared = new Map<string, Shared>();

/**
 * Gives an agent the retry-safety extension: connect the agent to the stream that this returns. A keyed prompt
 * then runs at most once, and its turn goes on when the client's connection closes.
 */
export function withLedger(stream: Stream, options: LedgerOptions = {}): Stream {
  check(optionsSchema, options, "options");
  const retainMs = parseDuration(options.retain ?? DEFAULT_RETAIN);
  const warn = warnerOf(options);
  const db = options.db ?? DEFAULT_LEDGER;
  const place = resolve(db);
  const use = shared.get(place) ?? { opened: open(db, retainMs, warn), users: 0 };
  shared.set(place, use);
  use.users++;
  const unshare = (): void => void (shared.get(place) === use && shared.delete(place));
  // The next connection tries again, even while those that were refused are still open.
  use.opened.catch(unshare);
  const connection = new LedgerConnection(stream, options.caller ?? "", use.opened);
  connection.done
    .then(async () => {
      if (--use.users > 0) return;
      unshare();
      const { ledger, owner } = await use.opened;
      await ledger.retire(owner, AGENT_CLOSED).finally(() => ledger.close());
    })
    .catch((error) => warn(String(error)));
  return connection.inner as unknown as Stream;
}

async function open(db: string, retainMs: number, warn: (message: string) => void): Shared["opened"] {
  return Ledger.withOwner(await openLedgerStore(db, warn), retainMs, warn);
}

class LedgerConnection {
  readonly inner: { readable: ReadableStream<Message>; writable: WritableStream<Message> };
  /** Resolves when the client has left and its turns have ended. */
  readonly done: Promise<void>;
  private readonly client: StreamClient;
  private readonly gateway: Promise<Gateway>;
  private input: ReadableStreamDefaultController<Message> | null = null;
  private onTurnEnded: () => void = () => {};

  constructor(outer: Stream, caller: string, opened: Shared["opened"]) {
    this.client = new StreamClient(outer, caller, Infinity);
    this.gateway = opened.then(({ ledger, owner }) => {
      const events = { cancelled: (): void => {}, ended: (): void => this.onTurnEnded() };
      const gateway = new Gateway(ledger, owner, (message) => this.input?.enqueue(message), events);
      gateway.join(this.client);
      return gateway;
    });
    this.inner = {
      readable: new ReadableStream({
        start: (controller) => {
          this.input = controller;
        },
        cancel: () => this.agentClosed(),
      }),
      writable: new WritableStream({
        write: (message) => this.fromAgent(message),
        close: () => this.agentClosed(),
        abort: () => this.agentClosed(),
      }),
    };
    this.done = this.live();
  }

  private async fromAgent(value: unknown): Promise<void> {
    const gateway = await this.gateway;
    const frames = checkedFrames(value);
    if (frames === null) {
      this.input?.close();
      await this.agentClosed({ ...TOO_DEEP, mayGoOn: true });
      throw new AcpRetryError("bad-input", TOO_DEEP.detail);
    }
    for (const frame of frames) gateway.fromAgent(frame);
    // Outside a keyed turn, a slow client slows the agent down, as it would without us.
    if (this.client.congested && gateway.turns.size === 0) await this.client.drained();
  }

  private async agentClosed(loss: Loss = AGENT_CLOSED): Promise<void> {
    this.input = null;
    const gateway = await this.gateway.catch(() => null);
    // A prompt that is taken from here on would never run, and never end.
    if (gateway) gateway.agent.phase = "gone";
    gateway?.agent.hangUp();
    await gateway?.caughtUp();
    gateway?.lose(loss);
    if (gateway) await this.turnsEnded(gateway);
    await this.client.drained();
    this.client.leave();
  }

  private async live(): Promise<void> {
    const gateway = await this.gateway.catch((error: unknown) => refusalFor("unreadable", error));
    for (;;) {
      const messages = await this.client.read();
      if (messages === null) break;
      for (const message of messages) {
        if (gateway instanceof Gateway) gateway.fromClient(this.client, message);
        else if (typeof message.method === "string") this.client.reply(message.id, gateway);
      }
    }
    this.client.leave();
    if (gateway instanceof Gateway) {
      await gateway.caughtUp();
      await this.turnsEnded(gateway);
    }
    this.input?.close();
    this.input = null;
  }

  private async turnsEnded(gateway: Gateway): Promise<void> {
    while (gateway.turns.size > 0) {
      await new Promise<void>((resolve) => {
        const before = this.onTurnEnded;
        this.onTurnEnded = (): void => {
          this.onTurnEnded = (): void => {};
          before();
          resolve();
        };
      });
    }
  }
}
