// Finds or starts the server that keeps an outbox's agent alive between runs.
import { spawn } from "node:child_process";
import { lstatSync, mkdirSync, realpathSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { Stream } from "@agentclientprotocol/sdk";
import { fingerprint } from "../../base/fingerprint.js";
import { START_MS } from "../../core/limits.js";
import type { AgentCommand } from "../../core/processes.js";
import { StderrTail } from "../../process/stderr-tail.js";
import { SOCKET_PATH_BYTES } from "../../rpc/address.js";
import { connectTo, socketStream } from "../../rpc/socket.js";

/** Long enough for a pipeline to be started again. Results wait in the ledger, however long that takes. */
const IDLE_SECONDS = 10;
const DIAL_EVERY_MS = 20;
const MAIN = fileURLToPath(new URL("../../cli/main.js", import.meta.url));

export async function dialKeptAlive(db: string, agent: AgentCommand): Promise<Stream> {
  const outbox = realpathSync(db);
  const path = socketPathFor(outbox, agent);
  const socket = await connectTo(path).catch(() => startServer(path, `${outbox}.ledger`, agent));
  return socketStream(socket);
}

/** The command is in the name, so that after `--retarget` no prompt goes to the old agent's server. */
function socketPathFor(outbox: string, { command, args }: AgentCommand): string {
  const name = fingerprint([outbox, command, args]);
  const beside = `${outbox}.${name.slice(0, 8)}.sock`;
  if (Buffer.byteLength(beside) <= SOCKET_PATH_BYTES) return beside;
  const uid = process.getuid?.();
  const folder = join(tmpdir(), `acp-retry-${uid}`);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const stat = lstatSync(folder);
  // Whoever could put a socket there would be sent our prompts.
  if (!stat.isDirectory() || stat.uid !== uid || (stat.mode & 0o077) !== 0)
    throw new Error(`${folder} is not private`);
  return join(folder, `${name.slice(0, 24)}.sock`);
}

async function startServer(path: string, ledger: string, agent: AgentCommand): Promise<Socket> {
  const flags = ["--listen", `unix:${path}`, "--db", ledger, "--exit-when-idle", String(IDLE_SECONDS)];
  const witness = agent.witness === undefined ? ["--no-witness"] : ["--agent", agent.witness];
  const server = spawn(
    process.execPath,
    [MAIN, "serve", "--inherit-env", ...flags, ...witness, "--", agent.command, ...agent.args],
    {
      detached: true,
      stdio: ["ignore", "ignore", "pipe"],
      env: { ...process.env, ...agent.env },
    },
  );
  const stderrTail = new StderrTail();
  let ended = false;
  server.stderr.on("data", (chunk: Buffer) => stderrTail.push(chunk));
  for (const event of ["error", "close"]) {
    server.on(event, () => {
      ended = true;
    });
  }
  try {
    for (const deadline = performance.now() + START_MS; ; await sleep(DIAL_EVERY_MS)) {
      // Read before the try: a server that lost the address to another run's has ended, and that one answers.
      const isLastTry = ended || performance.now() > deadline;
      const socket = await connectTo(path).catch(() => null);
      if (socket !== null) return socket;
      if (isLastTry) throw new Error(`its server did not start: ${stderrTail.lines().join(" ")}`);
    }
  } finally {
    server.stderr.destroy();
    server.unref();
  }
}
