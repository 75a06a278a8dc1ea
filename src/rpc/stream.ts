import { inspect } from "node:util";
import type { Stream } from "@agentclientprotocol/sdk";
import { type Clock, systemClock } from "../base/clock.js";
import { messageOf } from "../core/errors.js";
import type { AgentLink, LinkEnd, LinkListener, Message } from "../core/link.js";
import type { ProcessState, StopOptions } from "../core/process-state.js";
import { checkedFrames, MAX_NOISE_LENGTH, TOO_DEEP } from "./frames.js";
import { failedLink, NO_COMMANDS, waitAtMost } from "./link.js";

/** For each side to close. A peer need not answer our close with its own, so this is often spent in full. */
const CLOSE_MS = 250;
/** A stream does not say how large its messages are, so its writes are bounded by their number. */
const UNWRITTEN_MESSAGES = 16;

/** A link over the SDK's `Stream`. What is behind a stream is out of sight, so it stops as `unknown`. */
export function streamLink(stream: Stream, listener: LinkListener, clock: Clock = systemClock): AgentLink {
  if (stream.readable.locked || stream.writable.locked) {
    return failedLink(Promise.resolve("the agent's stream is already in use"), "unknown", listener);
  }
  return new StreamLink(stream, listener, clock);
}

class StreamLink implements AgentLink {
  readonly commandsSince = NO_COMMANDS.commandsSince;
  readonly stopCommands = NO_COMMANDS.stopCommands;
  readonly #listener: LinkListener;
  readonly #clock: Clock;
  readonly #reader: ReadableStreamDefaultReader<unknown>;
  readonly #writer: WritableStreamDefaultWriter<unknown>;
  readonly #reading: Promise<void>;
  readonly #awaitingDrain: (() => void)[] = [];
  #unwritten = 0;
  #paused = false;
  #wakeReader: (() => void) | undefined;
  #inputClosed = false;
  /** Set at the first sign of the end. Resolves once `down` has been called. */
  #goingDown: Promise<void> | undefined;
  #stopping: Promise<ProcessState> | undefined;

  constructor(stream: Stream, listener: LinkListener, clock: Clock) {
    this.#clock = clock;
    this.#listener = listener;
    this.#reader = stream.readable.getReader();
    this.#writer = stream.writable.getWriter();
    this.#reading = this.#read();
    this.#writer.closed.catch((error: unknown) => this.#goDown(failure(error)));
  }

  get open(): boolean {
    return this.#goingDown === undefined && !this.#inputClosed && this.#writer.desiredSize !== null;
  }

  get inputClosed(): boolean {
    return this.#inputClosed;
  }

  send(message: Message): boolean {
    if (!this.open) return false;
    this.#unwritten++;
    this.#writer.write(message).then(
      () => --this.#unwritten === 0 && this.#reportDrained(),
      (error: unknown) => this.#goDown(failure(error)),
    );
    return true;
  }

  pause(): void {
    this.#paused = this.open;
  }

  resume(): void {
    this.#paused = false;
    this.#wakeReader?.();
  }

  drained(): Promise<void> | null {
    if (!this.open || this.#unwritten < UNWRITTEN_MESSAGES) return null;
    return new Promise((resolve) => this.#awaitingDrain.push(resolve));
  }

  #reportDrained(): void {
    for (const resolve of this.#awaitingDrain.splice(0)) resolve();
  }

  stderrTail(): string[] {
    return [];
  }

  stop(options: StopOptions): Promise<ProcessState> {
    this.#stopping ??= this.#stop(options.hurry);
    return this.#stopping;
  }

  async #stop(hurry: AbortSignal): Promise<ProcessState> {
    this.#inputClosed = true;
    this.resume();
    await waitAtMost(CLOSE_MS, Promise.allSettled([this.#writer.close(), this.#reading]), hurry, this.#clock);
    await waitAtMost(
      CLOSE_MS,
      Promise.allSettled([this.#writer.abort(), this.#reader.cancel()]),
      hurry,
      this.#clock,
    );
    // Cancelling ends the pending read at once, even if the source never finishes cancelling.
    await Promise.allSettled([this.#reading]);
    await Promise.allSettled([this.#goingDown]);
    return "unknown";
  }

  async #read(): Promise<void> {
    for (let next = await this.#next(); next !== null; next = await this.#next()) {
      const frames = checkedFrames(next.value);
      if (frames === null) return this.#goDown(TOO_DEEP.detail, TOO_DEEP.cause);
      if (frames.length === 0) this.#listener.noise(inspect(next.value).slice(0, MAX_NOISE_LENGTH));
      for (const frame of frames) this.#listener.message(frame);
    }
  }

  async #next(): Promise<{ value: unknown } | null> {
    while (this.#paused) await new Promise<void>((resolve) => (this.#wakeReader = resolve));
    try {
      const result = await this.#reader.read();
      if (!result.done) return result;
      this.#goDown("the connection to the agent closed");
    } catch (error) {
      this.#goDown(failure(error));
    }
    return null;
  }

  #goDown(detail: string, cause: LinkEnd["cause"] = "link-closed"): void {
    this.resume();
    this.#reportDrained();
    // A turn of the event loop later, so that the messages already queued are read first.
    this.#goingDown ??= this.#clock.afterInput().then(() => this.#listener.down({ cause, detail }));
  }
}

function failure(error: unknown): string {
  // A WebSocket fails with an event that holds the error, and `fetch` with an error whose cause says more.
  const { error: inner, cause } = Object(error) as { error?: unknown; cause?: unknown };
  return `the connection to the agent failed (${messageOf(inner ?? cause ?? error)})`;
}
