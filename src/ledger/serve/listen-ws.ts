import { createHash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import type { Stream } from "@agentclientprotocol/sdk";
import { createNodeWebSocketUpgradeHandler } from "@agentclientprotocol/sdk/experimental/node";
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server";
import { WebSocketServer } from "ws";
import type { Listener } from "./listen-unix.js";

/** The SDK's own limit on a line, and below its limit on what one connection may buffer. */
const MAX_MESSAGE_BYTES = 32 * 1024 * 1024;

export async function listenOnWebSocket(
  url: URL,
  token: string,
  accept: (stream: Stream) => Promise<void>,
): Promise<Listener> {
  const acp = new AcpServer({ agent: { connect: (stream) => ({ closed: accept(stream as Stream) }) } });
  const upgrade = createNodeWebSocketUpgradeHandler(
    acp,
    new WebSocketServer({ noServer: true, maxPayload: MAX_MESSAGE_BYTES }),
  );
  const server = createServer((_request, response) =>
    response.writeHead(426, { upgrade: "websocket" }).end(),
  );
  server.on("upgrade", (request, socket, head) => {
    const refusal = refusalOf(request, token);
    if (refusal === null) return upgrade(request, socket, head);
    socket
      .on("error", () => {})
      .end(`HTTP/1.1 ${refusal}\r\nConnection: close\r\n\r\n`, () => socket.destroy());
  });
  await once(server.listen(Number(url.port || 80), url.hostname.replace(/^\[|\]$/g, "")), "listening");
  return {
    address: `ws://${url.hostname}:${(server.address() as AddressInfo).port}`,
    close: () => void server.close(),
  };
}

function refusalOf({ headers }: IncomingMessage, token: string): string | null {
  // Only browsers send one, and any page that the user has open can ask for a WebSocket to localhost.
  if (headers.origin !== undefined) return "403 Forbidden";
  const given = /^Bearer (.+)$/i.exec(headers.authorization ?? "")?.[1] ?? "";
  return timingSafeEqual(digest(given), digest(token)) ? null : "401 Unauthorized";
}

function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}
