// The ledger's store port over maps, with the product's own rules for rows.
import { ledgerDisk } from "./disk.mjs";

export class MemoryLedger {
  #rows = new Map();
  #lines = new Map();
  #answers = new Map();
  #sessions = new Map();
  #owners = new Map();

  constructor(world, product) {
    this.id = world.uniqueName("ledger");
    this.world = world;
    this.product = product;
    this.disk = ledgerDisk(world, product);
  }

  #entry({ sessionId, key }) {
    return this.#rows.get(`${sessionId} ${key}`)?.entry ?? this.product.UNSEEN_KEY;
  }

  #save({ sessionId, key }, entry) {
    const write = this.product.writeFor(this.#entry({ sessionId, key }), entry, this.world.now);
    this.world.log(`ledger has ${key} as ${entry.state}, attempt ${entry.attempt}`);
    this.#rows.set(`${sessionId} ${key}`, { sessionId, key, entry, ...write });
    this.#answers.delete(write.dropAnswers);
    this.#lines.delete(write.dropLines);
  }

  #addLines({ log, from, lines }) {
    if (!this.#lines.has(log)) this.#lines.set(log, []);
    this.#lines.get(log).splice(from, lines.length, ...lines);
  }

  #rowsWhere(test) {
    return [...this.#rows.values()].filter(test);
  }

  change(id, decide, part) {
    return this.disk.write(() => {
      const before = this.#entry(id);
      const rivals = this.#rowsWhere(
        (row) => row.sessionId === id.sessionId && row.key !== id.key && row.owner,
      );
      const after = decide(
        before,
        rivals.map(({ entry }) => entry),
      );
      if (part !== undefined) this.#addLines(part);
      if (after !== before) this.#save(id, after);
      return after;
    });
  }

  async read(id) {
    return this.#entry(id);
  }

  async hasTurns(_caller, sessionId) {
    const wasTaken = ({ recording, state }) => recording !== null || state === "pruned";
    return this.#rowsWhere((row) => row.sessionId === sessionId && wasTaken(row.entry)).length > 0;
  }

  append(part) {
    return this.disk.write(() => this.#addLines(part));
  }

  async lines(log, from) {
    return this.#lines.get(log)?.slice(from) ?? [];
  }

  answer(log, line, answer) {
    return this.disk.write(() => {
      const answers = this.#answers.get(log) ?? new Map();
      if (!answers.has(line)) this.#answers.set(log, answers.set(line, answer));
    });
  }

  async answers(log) {
    return new Map(this.#answers.get(log));
  }

  async session(_caller, key) {
    return this.#sessions.get(key) ?? null;
  }

  bindSession(_caller, key, session, replace) {
    return this.disk.write(() => {
      if (replace || !this.#sessions.has(key)) this.#sessions.set(key, session);
      return this.#sessions.get(key);
    });
  }

  saveOwner(owner) {
    return this.disk.write(() => void this.#owners.set(owner.id, owner));
  }

  async owners() {
    return [...this.#owners.values()];
  }

  dropOwner(id, loss) {
    return this.disk.write(() => {
      for (const row of this.#rowsWhere(({ owner }) => owner === id))
        this.#save(row, this.product.interrupted(row.entry, loss));
      this.#owners.delete(id);
    });
  }

  prune(before) {
    return this.disk.write(() => {
      for (const row of this.#rowsWhere(({ endedAt }) => endedAt !== null && endedAt <= before))
        this.#save(row, this.product.pruned(row.entry));
    });
  }

  async close() {}
}
