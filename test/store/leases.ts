import { systemClock } from "../../src/base/clock.js";
import { Lease } from "../../src/delivery/lease.js";

/** Claims one conversation as a worker does, and takes up its first prompt. `heard` has the durable changes. */
export async function claimNext(store, id, among = undefined) {
  const [claim] = (await store.claim({ worker: id, limit: 1, except: [], among })).claims;
  if (claim === undefined) return null;
  const heard = [];
  const changed = (_before, { prompt }) => heard.push(`${prompt.key} ${prompt.state}`);
  const lease = new Lease(
    { id, store, clock: systemClock, changed, fail: (error) => heard.push(error) },
    claim,
  );
  return { lease, view: await lease.next(), version: claim.version, heard };
}
