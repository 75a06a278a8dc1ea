import { EventEmitter, once } from "node:events";
import type { LinkEnd, LinkListener, Message } from "../../src/core/link.js";
import type { StopOptions } from "../../src/core/process-state.js";

export const IDLE: StopOptions = { busySince: null, hurry: new AbortController().signal };
export const HURRY: StopOptions = { busySince: null, hurry: AbortSignal.abort() };

export function frame(method: string, params?: unknown): Message {
  return params === undefined ? { jsonrpc: "2.0", method } : { jsonrpc: "2.0", method, params };
}

/** A listener that keeps all it hears, and lets a test wait for it. */
export class Recorder implements LinkListener {
  readonly messages: Message[] = [];
  readonly noises: string[] = [];
  readonly ends: LinkEnd[] = [];
  /** Each message's method, and "down", as they came. */
  readonly order: unknown[] = [];
  readonly #changes = new EventEmitter();

  message(message: Message): void {
    this.messages.push(message);
    this.order.push(message.method);
    this.changed();
  }

  noise(text: string): void {
    this.noises.push(text);
    this.changed();
  }

  down(end: LinkEnd): void {
    this.ends.push(end);
    this.order.push("down");
    this.changed();
  }

  changed(): void {
    this.#changes.emit("change");
  }

  async until<T>(find: () => T | undefined): Promise<T> {
    for (;;) {
      const found = find();
      if (found !== undefined) return found;
      await once(this.#changes, "change");
    }
  }

  heard(method: string): Promise<Message> {
    return this.until(() => this.messages.find((message) => message.method === method));
  }

  ended(): Promise<LinkEnd> {
    return this.until(() => this.ends[0]);
  }
}
