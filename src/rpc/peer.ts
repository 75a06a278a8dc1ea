import { inspect } from "node:util";
import type { Message } from "../core/link.js";
import { Calls } from "./calls.js";
import { OPEN_REQUESTS } from "./limits.js";

export const INVALID_REQUEST = -32600;
export const METHOD_NOT_FOUND = -32601;
export const INVALID_PARAMS = -32602;
export const INTERNAL_ERROR = -32603;

/** The reply to a request past the limit. It carries no verdict, since that would have to be recorded. */
export const TOO_MANY: Message = {
  error: { code: INVALID_REQUEST, message: `Over ${OPEN_REQUESTS} requests are open` },
};

export class RpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

export type Reply = { readonly result: unknown } | { readonly error: RpcError };

export interface PeerHandlers {
  notification(method: string, params: unknown): void;
  /** `withdrawn` aborts when the other side takes its request back. */
  request(method: string, params: unknown, withdrawn: AbortSignal): Promise<unknown>;
  /** An error that answers no request of ours, such as one about a line that could not be parsed. */
  strayError(error: RpcError): void;
}

/**
 * JSON-RPC over one link. The SDK's own connection hides the two facts that verdicts rest on: whether a
 * request was written at all, and where its reply stood among the notifications. A peer lives and dies with
 * its link, so a late answer can reach no other request.
 */
export class Peer {
  private lastId = 0;
  /** Not the size of `owed`, since the other side may use one id many times. */
  private answering = 0;
  private readonly calls = new Calls((request) => this.send(request));
  private readonly owed = new Map<unknown, AbortController>();

  constructor(
    private readonly send: (message: Message) => boolean,
    private readonly handlers: PeerHandlers,
  ) {}

  /** False if nothing was written. `onReply` runs before any later message is handled. */
  request(method: string, params: unknown, onReply: (reply: Reply) => void): boolean {
    return this.calls.make({ id: ++this.lastId, method, params }, null, (reply) => onReply(replyIn(reply)));
  }

  notify(method: string, params: unknown): void {
    this.send({ jsonrpc: "2.0", method, params });
  }

  receive(message: Message): void {
    const { id, method, params } = message;
    if (typeof method !== "string") this.takeReply(message);
    else if (id !== undefined && this.answering >= OPEN_REQUESTS)
      this.send({ ...TOO_MANY, jsonrpc: "2.0", id });
    else if (id !== undefined) void this.answer(id, method, params);
    else if (method === "$/cancel_request") this.owed.get((params as Message | null)?.requestId)?.abort();
    else this.handlers.notification(method, params);
  }

  private takeReply(message: Message): void {
    if (this.calls.take(message)) return;
    const reply = replyIn(message);
    if ("error" in reply) this.handlers.strayError(reply.error);
  }

  private async answer(id: unknown, method: string, params: unknown): Promise<void> {
    const withdrawal = new AbortController();
    this.owed.set(id, withdrawal);
    this.answering++;
    try {
      const result = await this.handlers.request(method, params, withdrawal.signal);
      this.send({ jsonrpc: "2.0", id, result: result ?? {} });
    } catch (thrown) {
      const { code, message } = rpcErrorOf(thrown);
      this.send({ jsonrpc: "2.0", id, error: { code, message } });
    } finally {
      this.answering--;
      if (this.owed.get(id) === withdrawal) this.owed.delete(id);
    }
  }
}

function replyIn({ result, error }: Message): Reply {
  return error === undefined || error === null ? { result } : { error: rpcErrorOf(error) };
}

/** `String` throws on an object from the wire that has a field named `toString`. */
function textOf(error: unknown): string {
  return typeof error === "string" ? error : inspect(error, { breakLength: Number.POSITIVE_INFINITY });
}

export function rpcErrorOf(error: unknown): RpcError {
  const { code, message, data } = Object(error) as Message;
  return new RpcError(
    Number.isInteger(code) ? (code as number) : INTERNAL_ERROR,
    typeof message === "string" ? message : textOf(error),
    data,
  );
}
