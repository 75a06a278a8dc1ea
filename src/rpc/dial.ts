import type { Stream } from "@agentclientprotocol/sdk";
import type { Address } from "./address.js";
import { MAX_LINE_BYTES } from "./frames.js";
import { connectTo, socketStream } from "./socket.js";

/** The SDK's transports are imported here, so that an agent on stdio or a socket does not pay for them. */
export async function dial(address: Address, token: string | null): Promise<Stream> {
  if (address.type === "unix") return socketStream(await connectTo(address.path));
  const headers: Record<string, string> = token === null ? {} : { Authorization: `Bearer ${token}` };
  if (address.type === "http") {
    const { createHttpStream } = await import("@agentclientprotocol/sdk/experimental/http-client");
    return createHttpStream(address.url.href, { headers, maxMessageBytes: MAX_LINE_BYTES });
  }
  const { createWebSocketStream } = await import("@agentclientprotocol/sdk/experimental/ws-client");
  const { WebSocket } = await import("ws");
  return createWebSocketStream(address.url.href, { headers, WebSocket });
}
