// The drill's cluster: Postgres with the outbox and both ledgers, Temporal, two hosts and three workers.
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client, Connection } from "@temporalio/client";
import { openOutbox } from "acp-retry";
import { systemClock } from "../../dist/base/clock.js";
import { openStore } from "../../dist/store/open-store.js";
import { bundle, startHost, startWorker } from "../../examples/cluster/parts.mjs";
import { booksIn } from "../rig/books.mjs";
import { startPostgres } from "../servers/postgres.mjs";
import { startTemporal } from "../servers/temporal.mjs";
import { clientInterceptor } from "./haste.mjs";

const path = (name) => fileURLToPath(new URL(name, import.meta.url));

export async function startCluster(later, { quick }) {
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-drill-"));
  later(() => rmSync(folder, { recursive: true, force: true }));
  const postgres = await startPostgres({}, { detached: true });
  later(postgres.stop);
  const temporal = await startTemporal();
  later(temporal.stop);

  const env = { ...process.env, ACP_RETRY_TOKEN: randomBytes(16).toString("hex") };
  const hosts = ["a", "b"].map((name) =>
    startHost({ ledger: `${postgres.url}?schema=ledger_${name}`, agent: [path("agent.mjs"), folder], env }),
  );
  later(() => Promise.all(hosts.map((host) => host.stop())));
  const WORKFLOW_BUNDLE = await bundle(path("workflows.mjs"), folder, {
    workflowInterceptorModules: quick ? [path("haste.mjs")] : [],
  });
  const addresses = await Promise.all(hosts.map((host) => host.ready));

  const places = {
    TEMPORAL_ADDRESS: temporal.address,
    DATABASE_URL: postgres.url,
    AGENT_HOSTS: addresses.join(" "),
    ...(quick && { STICKY_TIMEOUT: "1 second" }),
  };
  const workers = new Set();
  const addWorker = () => {
    const worker = startWorker(path("worker.mjs"), { ...env, ...places, WORKFLOW_BUNDLE, BOOKS: folder });
    workers.add(worker);
    return worker.ready;
  };
  later(() => Promise.all([...workers].map((worker) => worker.stop("SIGKILL"))));
  await Promise.all([addWorker(), addWorker(), addWorker()]);

  const outbox = await openOutbox({ db: postgres.url, onWarning() {} });
  later(() => outbox.close());
  const store = await openStore(postgres.url, { clock: systemClock, warn() {} });
  later(() => store.close());
  const connection = await Connection.connect({ address: temporal.address });
  later(() => connection.close());
  const client = new Client({ connection, interceptors: { workflow: quick ? [clientInterceptor] : [] } });
  return {
    books: booksIn(folder),
    postgres,
    temporal,
    hosts,
    addresses,
    workers,
    addWorker,
    outbox,
    store,
    client,
  };
}
