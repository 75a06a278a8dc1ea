import { once } from "node:events";
import { closeSync, lstatSync, mkdirSync, openSync, rmSync } from "node:fs";
import { createServer, type Server } from "node:net";
import { dirname } from "node:path";
import type { Stream } from "@agentclientprotocol/sdk";
import { AcpRetryError } from "../../core/errors.js";
import { errnoOf } from "../../process/process-row.js";
import { connectTo, socketStream } from "../../rpc/socket.js";
import { loadDriver } from "../../store/sqlite/connect.js";

/** A holder needs the lock for one connect and one bind. */
const LOCK_MS = 10_000;

export interface Listener {
  /** With the port that was chosen, if it was 0. */
  readonly address: string;
  /** Takes no more connections. */
  close(): void;
}

export async function listenOnSocket(path: string, accept: (stream: Stream) => void): Promise<Listener> {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const server = createServer((socket) => accept(socketStream(socket)));
  await whileLocked(`${path}.lock`, async () => {
    try {
      await bind(server, path);
    } catch (error) {
      if (errnoOf(error) !== "EADDRINUSE") throw error;
      await removeIfDead(path);
      await bind(server, path);
    }
  });
  return { address: `unix:${path}`, close: () => void server.close() };
}

/**
 * Two servers that both found a socket dead would each remove it, the second one after the first had made a new one.
 * SQLite is used for its file lock, which the system frees when the holder dies. The file stays, and stays empty.
 */
async function whileLocked(file: string, work: () => Promise<void>): Promise<void> {
  const Driver = await loadDriver();
  closeSync(openSync(file, "a", 0o600));
  const lock = new Driver(file, { timeout: LOCK_MS });
  try {
    lock.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
    await work();
  } finally {
    lock.close();
  }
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
  if (!lstatSync(path, { bigint: true }).isSocket())
    throw new AcpRetryError("bad-input", `${path} exists, and is no socket`);
  const live = await connectTo(path).catch((error) =>
    errnoOf(error) === "ECONNREFUSED" ? null : Promise.reject(error),
  );
  live?.destroy();
  if (live !== null) throw new AcpRetryError("bad-input", `another server is listening on ${path}`);
  rmSync(path, { force: true });
}
