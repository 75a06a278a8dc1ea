// Commits as SQLite makes them: a process's writes go in one transaction, which can fail, or land unannounced.
import { AcpRetryError } from "./product.mjs";
import { FREEZE_MS } from "./wire.mjs";

const OUTBOX = { dies: "client-dies", commit: "commit", freezes: "client-freezes" };
const LEDGER = { dies: "ledger-dies", commit: "ledger-commit", freezes: null };

class Disk {
  #waiting = new Map();
  #commits = 0;
  #commitsBy = new Map();

  constructor(world, { dies, commit, freezes }, onWrite) {
    this.world = world;
    this.onWrite = onWrite;
    this.faults = {
      ...{ diesBefore: `${dies}-before-commit`, diesAfter: `${dies}-after-commit`, freezes },
      ...{ fails: `${commit}-fails`, lands: `${commit}-fails-but-lands`, slow: `${commit}-is-slow` },
    };
  }

  commitsOfOthers() {
    return this.#commits - (this.#commitsBy.get(this.world.current) ?? 0);
  }

  write(work) {
    const { world, faults } = this;
    const writer = world.current;
    return new Promise((resolve, reject) => {
      if (!this.#waiting.has(writer)) {
        this.#waiting.set(writer, []);
        const isSlow = world.fault(faults.slow);
        const ms = world.below(isSlow ? 1_500 : 4);
        // A server that is starting stays down for as long.
        if (isSlow) world.disturb(ms + 100);
        if (world.fault(faults.freezes)) world.freeze(writer, FREEZE_MS);
        world.after(writer, ms, () => this.#commit(writer));
      }
      this.#waiting.get(writer).push({ work, resolve, reject });
    });
  }

  #commit(writer) {
    const { world, faults } = this;
    const writes = this.#waiting.get(writer);
    this.#waiting.delete(writer);
    const fail = () => {
      for (const { reject } of writes) reject(new AcpRetryError("store-failed", "the disk failed"));
    };
    if (world.fault(faults.diesBefore)) return world.kill(writer);
    if (world.fault(faults.fails)) return fail();
    this.#commits++;
    this.#commitsBy.set(writer, (this.#commitsBy.get(writer) ?? 0) + 1);
    const answers = writes.map((write) => this.#apply(write));
    const answer = () => {
      for (const tell of answers) tell();
    };
    if (world.fault(faults.diesAfter)) return world.kill(writer);
    if (world.fault(faults.lands)) return fail();
    if (!world.fault(faults.freezes)) return answer();
    world.freeze(writer, FREEZE_MS);
    world.after(writer, 0, answer, true);
  }

  #apply({ work, resolve, reject }) {
    try {
      const result = work();
      this.onWrite();
      return () => resolve(result);
    } catch (error) {
      if (!(error instanceof AcpRetryError)) throw error;
      return () => reject(error);
    }
  }
}

export function outboxDisk(world, onWrite) {
  return new Disk(world, OUTBOX, onWrite);
}

export function ledgerDisk(world) {
  return new Disk(world, LEDGER, () => {});
}
