import type { Stream } from "@agentclientprotocol/sdk";
import type { AcpCookieStore } from "@agentclientprotocol/sdk/experimental/ws-client";
import type { Address } from "./address.js";
import { MAX_LINE_BYTES } from "./limits.js";
import { connectTo, socketStream } from "./socket.js";

/**
 * Gives a function that connects to the address. Its connections share their cookies, by which a load balancer
 * sends a reconnect to the host that has the sessions.
 */
export function dialerFor(address: Address, token: string | null): () => Promise<Stream> {
  if (address.type === "unix") return async () => socketStream(await connectTo(address.path));
  const headers: Record<string, string> = token === null ? {} : { Authorization: `Bearer ${token}` };
  let cookieStore: AcpCookieStore | undefined;
  // The SDK's transports are imported only here, so that an agent on stdio or a socket does not pay for them.
  return async () => {
    if (address.type === "http") {
      const http = await import("@agentclientprotocol/sdk/experimental/http-client");
      cookieStore ??= new http.MemoryAcpCookieStore();
      return http.createHttpStream(address.url.href, {
        headers,
        cookieStore,
        maxMessageBytes: MAX_LINE_BYTES,
      });
    }
    const ws = await import("@agentclientprotocol/sdk/experimental/ws-client");
    const { WebSocket } = await import("ws");
    cookieStore ??= new ws.MemoryAcpCookieStore();
    return ws.createWebSocketStream(address.url.href, { headers, cookieStore, WebSocket });
  };
}
