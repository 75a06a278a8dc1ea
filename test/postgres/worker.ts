// A process with a store: worker.ts NAME. Each line of stdin is [order, url], and gets one line in answer.
import { createInterface } from "node:readline";
import "pg";
import { systemClock } from "../../src/base/clock.js";
import { openStore } from "../../src/store/open-store.js";
import "../../src/store/postgres/postgres-store.js";
import { send, submission } from "../core/subjects.js";
import { claimNext } from "../store/leases.js";

const name = process.argv[2];
const join = (store) => store.join({ host: name, pid: 1, start: "1" }, "agent", false, 30_000);

const ORDERS = {
  add: async (store) =>
    (await store.add([name, "shared"].map((key) => submission(key, { conversation: "all" })))).fresh,
  async send(store) {
    const { lease, view } = await claimNext(store, await join(store));
    await lease.change(view.prompt.key, send);
    return "free to send";
  },
};

console.log('"ready"');
for await (const line of createInterface({ input: process.stdin })) {
  const [order, url] = JSON.parse(line);
  const store = await openStore(url, { clock: systemClock, warn() {} });
  console.log(JSON.stringify(await ORDERS[order](store).catch((error) => error.code)));
  await store.close();
}
