import { systemClock } from "../../base/clock.js";
import { AcpRetryError, messageOf } from "../../core/errors.js";
import type { AgentCommand } from "../../core/processes.js";
import { systemProcesses } from "../../process/system-processes.js";
import { type Address, nameOf, TOKEN_VARIABLE } from "../../rpc/address.js";
import { openLedgerStore } from "../../store/open-store.js";
import { witnessing } from "../../witness/processes.js";
import { Ledger } from "../ledger.js";
import { type Listener, listenOnSocket } from "./listen-unix.js";
import { Server } from "./server.js";

/** Short enough for any generator, and too long to guess. */
const LEAST_TOKEN_LENGTH = 16;

/** The turns of a server that was killed take no more lines, so its keepers are stopped with its agent. */
const PORTS = { clock: systemClock, processes: witnessing(systemProcesses, { sparesOrphans: false }) };

export interface ServeOptions {
  readonly address: Address;
  readonly token: string | null;
  readonly db: string;
  readonly command: AgentCommand;
  readonly retainMs: number;
  readonly idleMs: number | null;
  warn(message: string): void;
}

export interface Serving {
  readonly address: string;
  /** Resolves when it has stopped, by `stop` or by being idle. Rejects if the ledger can no longer be trusted. */
  readonly done: Promise<void>;
  stop(how: "gently" | "now"): void;
}

export async function serve(options: ServeOptions): Promise<Serving> {
  const { command, idleMs, warn } = options;
  const listen = await listenerFor(options);
  const ledger = await Ledger.over(await openLedgerStore(options.db, warn), options.retainMs, warn, PORTS);
  let stop: Serving["stop"] = () => {};
  const server = new Server({ ledger, command, idleMs, warn, onIdle: () => stop("gently") });
  const listener = await listen(server).catch(async (error) => {
    await server.close("now");
    await ledger.close();
    if (error instanceof AcpRetryError) throw error;
    throw new AcpRetryError("bad-input", `cannot listen on ${nameOf(options.address)}: ${messageOf(error)}`);
  });
  const stopped = new Promise<void>((resolve) => {
    stop = (how): void => {
      listener.close();
      resolve(server.close(how));
    };
  });
  // A ledger that has lost commits gets its new id at the next start. Until then it could only refuse prompts.
  let refusal: AcpRetryError | null = null;
  void ledger.store.refused.then((error) => {
    refusal = error;
    stop("now");
  });
  const done = stopped.then(async () => {
    await ledger.close();
    if (refusal !== null) throw refusal;
  });
  return { address: listener.address, done, stop };
}

async function listenerFor({ address, token }: ServeOptions): Promise<(server: Server) => Promise<Listener>> {
  if (address.type === "unix")
    return (server) => listenOnSocket(address.path, (stream) => server.accept(stream));
  if (address.url.protocol !== "ws:") {
    throw new AcpRetryError(
      "bad-input",
      "serve listens on unix:PATH or ws://HOST:PORT; for TLS, put a proxy in front",
    );
  }
  if (token === null || token.length < LEAST_TOKEN_LENGTH) {
    throw new AcpRetryError(
      "bad-input",
      `a WebSocket needs a token of ${LEAST_TOKEN_LENGTH} characters or more: set ${TOKEN_VARIABLE}, or give --token-file`,
    );
  }
  const { listenOnWebSocket } = await import("./listen-ws.js");
  return (server) => listenOnWebSocket(address.url, token, (stream) => server.accept(stream));
}
