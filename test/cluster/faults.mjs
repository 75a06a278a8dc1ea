// The drill's faults. Each is given the worker that has the most open turns.
import { setTimeout as delay } from "node:timers/promises";
import pg from "pg";
import { HASTE_MS } from "./haste.mjs";

/** How long a server stays down, so that every process meets its absence. */
const OUTAGE_MS = 2_000;

export function faultsFor({ postgres, temporal, workers, addWorker, store, books }, { until, say, quick }) {
  let frozen = null;
  const pid = () => frozen.child.pid;
  const hasRun = async () => (await store.workers()).some((run) => run.process.pid === pid());
  let woken = null;

  const outage = (server) => async (_worker, letTurnsGo) => {
    await server.crash();
    letTurnsGo();
    await delay(OUTAGE_MS);
    await server.start();
  };

  async function kill(worker, letTurnsGo) {
    workers.delete(worker);
    await worker.stop("SIGKILL");
    letTurnsGo();
    await addWorker();
  }

  async function shortenLease() {
    const client = new pg.Client(postgres.url);
    await client.connect();
    const text = "UPDATE acp_retry.workers SET lease_ms = $2 WHERE body::json #>> '{process,pid}' = $1";
    await client.query(text, [pid(), HASTE_MS]).finally(() => client.end());
  }

  async function wake() {
    if (quick) await shortenLease();
    await until("the frozen worker's lease to end", async () => !(await hasRun()));
    frozen.child.kill("SIGCONT");
    say("woke the frozen worker, whose lease had been taken");
    await until("it to learn that", () =>
      books
        .lines("warnings")
        .some(({ worker, message }) => worker === pid() && message.includes("out of touch")),
    );
    await until("it to join again", hasRun);
  }

  function freeze(worker, letTurnsGo) {
    frozen = worker;
    worker.child.kill("SIGSTOP");
    letTurnsGo();
    woken = wake();
    woken.catch(() => {});
  }

  return {
    // Postgres first: its restart gives every lease a new term, which would only prolong the freeze.
    list: [
      ["crashed Postgres", outage(postgres)],
      ["froze a worker", freeze],
      ["killed a worker", kill],
      ["killed Temporal", outage(temporal)],
      ...(quick ? [] : [["killed a worker", kill]]),
    ],
    isFrozen: (worker) => worker === frozen,
    woken: () => woken,
  };
}
