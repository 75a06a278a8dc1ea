// Temporal's dev server on loopback. Its state is in a file, so it can be killed and started again.
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { launch } from "../../examples/cluster/processes.mjs";
import { freePort } from "./free-port.mjs";

const INSTALLED = fileURLToPath(new URL("../../.servers/temporal/bin", import.meta.url));
export const temporalBin = [INSTALLED, ...(process.env.PATH ?? "").split(delimiter)]
  .map((folder) => join(folder, "temporal"))
  .find(existsSync);

export const NO_TEMPORAL = "Temporal is not installed (run scripts/install-servers.sh)";

/** What it has written outlives its own death without an fsync. */
const PRAGMAS = ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"];

export async function startTemporal() {
  if (temporalBin === undefined) throw new Error(NO_TEMPORAL);
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-temporal-"));
  let port;
  let server;
  // It takes several more ports of its own choice, and another process can get to any of them first.
  const start = async (choosePort) => {
    for (let triesLeft = 3; ; ) {
      port = await choosePort();
      const flags = ["--headless", "--ip", "127.0.0.1", "--port", port, "--db-filename", join(folder, "db")];
      server = launch(
        "Temporal",
        temporalBin,
        ["server", "start-dev", ...flags, ...PRAGMAS, "--log-level", "error"],
        {
          env: { HOME: folder },
        },
      );
      try {
        return await server.ready;
      } catch (error) {
        if (--triesLeft === 0) throw error;
      }
    }
  };
  const stop = async () => {
    await server.stop("SIGKILL");
    rmSync(folder, { recursive: true, force: true });
  };
  await start(freePort).catch((error) => stop().then(() => Promise.reject(error)));
  return {
    address: `127.0.0.1:${port}`,
    pid: () => server.child.pid,
    crash: () => server.stop("SIGKILL"),
    start: () => start(() => port),
    stop,
  };
}
