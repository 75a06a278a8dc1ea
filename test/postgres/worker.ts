// A process with a store: worker.ts NAME. Each line of stdin is [order, url], and gets one line in answer.
import { createInterface } from "node:readline";
import "pg";
import { openStore } from "../../src/store/open-store.js";
import "../../src/store/postgres/postgres-store.js";
import { send, submission } from "../core/subjects.js";

const name = process.argv[2];
const join = (store) => store.joinRun({ host: name, pid: 1, start: "1" }, "agent", false, 30_000);

const ORDERS = {
  add: (store) => store.addPrompts([name, "shared"].map((key) => submission(key, { conversation: "all" }))),
  async send(store) {
    const { lease, view } = await store.claimNext(await join(store), []);
    await store.change(view.prompt.key, lease, send);
    return "free to send";
  },
};

console.log('"ready"');
for await (const line of createInterface({ input: process.stdin })) {
  const [order, url] = JSON.parse(line);
  const store = await openStore(url, Date.now);
  console.log(JSON.stringify(await ORDERS[order](store).catch((error) => error.code)));
  await store.close();
}
