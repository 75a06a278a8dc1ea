import type { Stream } from "@agentclientprotocol/sdk";
import type { Route } from "../acp/target.js";
import { checkOptions, type OutboxOptions } from "../api/options.js";
import { routeOf } from "../api/route.js";
import { AcpRetryError } from "../core/errors.js";
import { checkedFrames, TOO_DEEP } from "../rpc/frames.js";
import type { Message } from "../rpc/link.js";
import { checkRetryOptions, openProxy, type RetryOptions } from "./open-proxy.js";

/**
 * A stream that goes where the SDK's went. It brings back a dead agent and its sessions, resends what is proven
 * safe, and puts a verdict on every other failure of a prompt. `connect` is a function that gives a new stream
 * each time, an agent's command, or an address. Closing the stream stops the agent.
 */
export function withRetry(
  connect: NonNullable<OutboxOptions["agent"]> | string,
  options: RetryOptions = {},
): Stream {
  const target = typeof connect === "string" ? { connect } : { agent: connect ?? null };
  checkOptions(target);
  checkRetryOptions(options);
  const route = routeOf({ ...target, token: options.token }) as Route;
  let output: ReadableStreamDefaultController<Message> | null = null;
  const proxy = openProxy(route, options, { toCaller: (message) => output?.enqueue(message) });
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => {
    closed ??= proxy.then((open) => open.close("gently")).then(() => output?.close());
    return closed;
  };
  const readable = new ReadableStream<Message>({
    start(controller: ReadableStreamDefaultController<Message>): void {
      output = controller;
    },
    cancel(): Promise<void> {
      output = null;
      return close();
    },
  });
  const write = async (value: Message): Promise<void> => {
    const frames = checkedFrames(value);
    if (frames === null) {
      await close();
      throw new AcpRetryError("bad-input", TOO_DEEP.detail.replace("the agent", "the client"));
    }
    const open = await proxy;
    for (const frame of frames) open.receive(frame);
  };
  return {
    readable,
    writable: new WritableStream<Message>({ write, close, abort: close }),
  } as unknown as Stream;
}
