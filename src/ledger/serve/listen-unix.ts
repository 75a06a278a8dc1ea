import { once } from "node:events";
import { lstatSync, mkdirSync, rmSync } from "node:fs";
import { createServer, type Server } from "node:net";
import { dirname } from "node:path";
import type { Stream } from "@agentclientprotocol/sdk";
import { AcpRetryError } from "../../core/errors.js";
import { errnoOf } from "../../process/process-row.js";
import { connectTo, socketStream } from "../../rpc/socket.js";

export interface Listener {
  /** With the port that was chosen, if it was 0. */
  readonly address: string;
  /** Takes no more connections. */
  close(): void;
}

export async function listenOnSocket(path: string, accept: (stream: Stream) => void): Promise<Listener> {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const server = createServer((socket) => accept(socketStream(socket)));
  try {
    await bind(server, path);
  } catch (error) {
    if (errnoOf(error) !== "EADDRINUSE") throw error;
    await removeIfDead(path);
    await bind(server, path);
  }
  return { address: `unix:${path}`, close: () => void server.close() };
}

/** Whoever can connect can run commands as us, so the socket is private from its first moment. */
async function bind(server: Server, path: string): Promise<void> {
  const before = process.umask(0o177);
  try {
    server.listen(path);
  } finally {
    process.umask(before);
  }
  await once(server, "listening");
}

async function removeIfDead(path: string): Promise<void> {
  if (!lstatSync(path).isSocket()) throw new AcpRetryError("bad-input", `${path} exists, and is no socket`);
  const live = await connectTo(path).catch((error) =>
    errnoOf(error) === "ECONNREFUSED" ? null : Promise.reject(error),
  );
  live?.destroy();
  if (live !== null) throw new AcpRetryError("bad-input", `another server is listening on ${path}`);
  rmSync(path, { force: true });
}
