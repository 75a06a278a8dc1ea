import type { Stream } from "@agentclientprotocol/sdk";
import type { Route } from "../acp/target.js";
import { PROFILES } from "../agents/known.js";
import { AcpRetryError } from "../core/errors.js";
import type { Message } from "../core/link.js";
import { checkedFrames, TOO_DEEP } from "../rpc/frames.js";
import { checkRetryOptions, openProxy, type RetryOptions } from "./open-proxy.js";
import { checkOptions, type OutboxOptions } from "./options.js";
import { routeOf } from "./route.js";

/** How many messages may wait for the client to read them before we stop reading from the agent. */
const UNREAD_MESSAGES = 64;

/**
 * A stream that goes where the SDK's went. It brings back a dead agent and its sessions, resends what is proven
 * safe, and puts a verdict on every other failure of a prompt. `connect` is a function that gives a new stream
 * each time, an agent's name or command, or an address. Closing the stream stops the agent.
 */
export function withRetry(
  connect: NonNullable<OutboxOptions["agent"]> | string,
  options: RetryOptions = {},
): Stream {
  const target =
    typeof connect === "string" && !Object.hasOwn(PROFILES, connect)
      ? { connect }
      : ({ agent: connect ?? null } as OutboxOptions);
  checkOptions(target);
  checkRetryOptions(options);
  const route = routeOf({ ...target, token: options.token, witness: options.witness }) as Route;
  let output: ReadableStreamDefaultController<Message> | null = null;
  let pulled: Promise<void> | null = null;
  let onPull: () => void = () => {};
  const drained = (): Promise<void> | null => {
    if ((output?.desiredSize ?? 1) > 0) return null;
    pulled ??= new Promise((resolve) => {
      onPull = resolve;
    });
    return pulled;
  };
  const pull = (): void => {
    pulled = null;
    onPull();
  };
  const proxy = openProxy(route, options, {
    output: { write: (message) => output?.enqueue(message), drained },
  });
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => {
    closed ??= proxy.close("gently").then(() => output?.close());
    return closed;
  };
  const readable = new ReadableStream<Message>(
    {
      start(controller: ReadableStreamDefaultController<Message>): void {
        output = controller;
      },
      pull,
      cancel(): Promise<void> {
        output = null;
        pull();
        return close();
      },
    },
    { highWaterMark: UNREAD_MESSAGES },
  );
  const write = async (value: Message): Promise<void> => {
    const frames = checkedFrames(value);
    if (frames === null) {
      await close();
      throw new AcpRetryError("bad-input", TOO_DEEP.detail.replace("the agent", "the client"));
    }
    for (const frame of frames) proxy.receive(frame);
    await proxy.drained();
  };
  return {
    readable,
    writable: new WritableStream<Message>({ write, close, abort: close }),
  } as unknown as Stream;
}
