// A scratch Postgres cluster on loopback, with a password, in a folder of its own.
import { execFile, execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  chownSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { freePort } from "./free-port.mjs";

const DEBIAN = "/usr/lib/postgresql";
const PORT_TRIES = 5;

/** The folder with the server's programs, or undefined. POSTGRES_BIN names it, in place of the search. */
export const postgresBin = (
  process.env.POSTGRES_BIN
    ? [process.env.POSTGRES_BIN]
    : [
        ...(process.env.PATH ?? "").split(delimiter),
        ...(existsSync(DEBIAN) ? readdirSync(DEBIAN) : [])
          .sort((a, b) => b - a)
          .map((v) => join(DEBIAN, v, "bin")),
      ]
).find((folder) => ["initdb", "postgres"].every((name) => existsSync(join(folder, name))));

export const NO_POSTGRES = "Postgres is not installed (apt-get install postgresql, or set POSTGRES_BIN)";

/** Postgres refuses to run as root. */
function account() {
  if (process.getuid() !== 0) return {};
  const id = (flag) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
  return { uid: id("-u"), gid: id("-g") };
}

/**
 * Gives `url`, `port` and `password`, and `crash`, `standBy`, `start` and `stop`. `settings` are the server's. A test that
 * measures nothing can pass `{ fsync: "off" }`: what the server has written outlives its crash all the same.
 * With `detached` Ctrl-C does not reach the server, for a caller that handles it and needs the database to clean up.
 */
export async function startPostgres(settings = {}, { detached = false } = {}) {
  if (postgresBin === undefined) throw new Error(NO_POSTGRES);
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-postgres-"));
  const as = { ...account(), cwd: folder, env: { LC_ALL: "C" } };
  const password = randomBytes(12).toString("hex");
  writeFileSync(join(folder, "password"), password);
  if (as.uid !== undefined)
    for (const path of [folder, join(folder, "password")]) chownSync(path, as.uid, as.gid);
  const init = [
    "-D",
    "data",
    "-U",
    "acp",
    "--pwfile=password",
    "-A",
    "scram-sha-256",
    "-E",
    "UTF8",
    "--no-sync",
  ];
  await promisify(execFile)(join(postgresBin, "initdb"), init, as);

  let server = null;
  let port = 0;
  const quit = () => server?.child.kill("SIGQUIT");
  process.on("exit", quit);

  async function start() {
    const all = { listen_addresses: "127.0.0.1", port, unix_socket_directories: "", ...settings };
    const flags = Object.entries(all).flatMap(([name, value]) => ["-c", `${name}=${value}`]);
    const child = spawn(join(postgresBin, "postgres"), ["-D", "data", ...flags], {
      ...as,
      detached,
      stdio: ["ignore", "ignore", "pipe"],
    });
    server = { child, ended: once(child, "close") };
    let log = "";
    await new Promise((resolve, reject) => {
      child.stderr.on("data", (text) => {
        log = log.slice(-2_000) + text;
        if (log.includes("ready to accept connections")) resolve();
      });
      server.ended.then(() => reject(new Error(`Postgres did not start:\n${log}`)), reject);
    });
  }

  /** Ends every process of the server at once, with no checkpoint. The next start recovers from the log. */
  async function crash() {
    quit();
    await server.ended;
  }

  /** Copies the cluster as it is now. Gives a function that crashes the server, and starts the copy in its place. */
  async function standBy() {
    const copy = [
      "-D",
      "standby",
      "-h",
      "127.0.0.1",
      "-p",
      `${port}`,
      "-U",
      "acp",
      "-c",
      "fast",
      "--no-sync",
    ];
    await promisify(execFile)(
      join(realpathSync(join(postgresBin, "postgres")), "..", "pg_basebackup"),
      copy,
      {
        ...as,
        env: { PGPASSWORD: password },
      },
    );
    return async () => {
      await crash();
      rmSync(join(folder, "data"), { recursive: true });
      renameSync(join(folder, "standby"), join(folder, "data"));
      await start();
    };
  }

  async function stop() {
    await crash();
    process.off("exit", quit);
    rmSync(folder, { recursive: true, force: true });
  }

  // Another program can take the port between our look and the server's start.
  for (let tries = 1; ; tries++) {
    port = await freePort();
    try {
      await start();
      return {
        url: `postgres://acp:${password}@127.0.0.1:${port}/postgres`,
        port,
        password,
        start,
        crash,
        standBy,
        stop,
      };
    } catch (error) {
      if (tries < PORT_TRIES && error.message.includes("could not bind")) continue;
      await stop();
      throw error;
    }
  }
}
