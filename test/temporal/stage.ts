// The rig's agent behind `serve`, an outbox that only stores, and workers' activities to deliver from it.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { openActivities } from "../../src/api/temporal.js";
import { openOutbox } from "../../src/index.js";
import { rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

/** A test's hooks run in the order added, and these must run before the rig takes its folder away. */
export function closersOf(t) {
  const closers = [];
  t.after(async () => {
    for (const close of closers.reverse()) await close();
  });
  return closers;
}

/** The network between the workers and a host. It can fail while the host goes on. */
async function relayTo(address, path) {
  const sockets = new Set();
  const server = createServer((near) => {
    sockets.add(near);
    pipeline(near, connect(address.slice("unix:".length)), near, () => {});
  });
  const mend = () => once(server.listen(path), "listening");
  await mend();
  const cut = () =>
    new Promise((resolve) => {
      server.close(resolve);
      for (const socket of sockets) socket.destroy();
    });
  return { address: `unix:${path}`, cut, mend };
}

export async function stage(t, script = {}) {
  const closers = closersOf(t);
  const r = rig(t, script);
  const host = await serve(r);
  const relay = await relayTo(host.address, r.books.path("relay.sock"));
  closers.push(relay.cut);
  const outbox = await openOutbox({ db: r.db });
  closers.push(() => outbox.close());
  return {
    ...r,
    rig: r,
    host,
    relay,
    outbox,
    closers,
    store: async (entries) => {
      const records = [];
      for (const entry of entries) records.push(await outbox.send(entry));
      return records;
    },
    reaches: (key, state) =>
      until(`${key} to be ${state}`, async () => (await outbox.get(key)).state === state),
    async activities(options = {}) {
      const onWarning = (message) => r.warnings.push(message);
      const opened = await openActivities({
        db: r.db,
        connect: relay.address,
        permissions: "approve-all",
        onWarning,
        ...options,
      });
      // A test that fails may leave a turn waiting, and `close` waits for it.
      closers.push(() => {
        r.mark("go");
        return opened.close();
      });
      return opened.activities;
    },
  };
}

export async function kill(host) {
  host.child.kill("SIGKILL");
  await host.done;
}
