// Bugs to plant through the product's ports: in a subclass of its memory store or of its ledger's store, or in its
// options. `focus` narrows the schedules to those in which the bug can show, so that CI finds it quickly.
const CRASHES = ["client-dies-after-write", "client-dies-before-commit"];
const IN_MEMORY = { client: "outbox", store: "memory" };

/** A store that says "durable" too soon, if the append has such an event. */
const hastyAbout = (isIt) => (Store) =>
  class extends Store {
    async append(worker, append) {
      const saved = super.append(worker, append);
      if (!append.prompts.some(({ events }) => events.some(isIt))) return saved;
      saved.catch(() => {});
      return true;
    }
  };

export const BUGS = [
  {
    name: "write-before-commit",
    focus: { faults: CRASHES, traits: IN_MEMORY },
    store: hastyAbout(({ type }) => type === "attempt"),
  },
  {
    name: "trust-in-absent-replay",
    focus: { faults: ["agent-dies"], traits: { route: "child", tells: "nothing", saves: "at-the-end" } },
    options: { assume: ["records-before-acting", "asks-before-acting"] },
  },
  {
    name: "no-fence",
    focus: { faults: ["link-is-cut-and-delivers-late"], traits: { route: "serve" } },
    ledger: (Ledger) =>
      class extends Ledger {
        save(id, before, entry) {
          if (before.state !== "absent" || entry.state !== "absent") super.save(id, before, entry);
        }
      },
  },
  {
    name: "no-epoch-check",
    focus: { faults: ["client-freezes"], traits: IN_MEMORY },
    store: (Store) =>
      class extends Store {
        #workers = new Map();

        append(worker, append) {
          this.#workers.set(this.world.current, worker);
          return this.commit(() => {
            this.tables.write(append);
            return true;
          });
        }

        /** After a slow write, a worker reads whether it still owns the conversation. */
        async list(query, limit) {
          const owner = query.conversationId && this.#workers.get(this.world.current);
          const found = await super.list(query, limit);
          return owner ? found.map((stored) => ({ ...stored, view: { ...stored.view, owner } })) : found;
        }

        async renew(worker, leaseMs) {
          await super.renew(worker, leaseMs);
          return true;
        }
      },
  },
  {
    name: "grant-before-commit",
    focus: { faults: CRASHES, traits: { ...IN_MEMORY, tells: "asks" } },
    store: hastyAbout(({ status }) => status === "granted"),
  },
  {
    name: "action-before-commit",
    focus: { faults: CRASHES, traits: { ...IN_MEMORY, witness: "always" } },
    store: hastyAbout(({ boundary }) => boundary === "asked"),
  },
  {
    name: "unknown-result-as-failed",
    focus: {
      faults: ["agent-dies"],
      traits: { ...IN_MEMORY, route: "child", witness: "always", keeps: false },
    },
    store: (Store) =>
      class extends Store {
        async timeline(position) {
          const failed = (event) => ({ ...event, boundary: "result", status: "failed" });
          const events = await super.timeline(position);
          return events.flatMap((event) => (event.boundary === "asked" ? [event, failed(event)] : event));
        }
      },
  },
  {
    name: "no-pause",
    focus: { faults: [], traits: { ...IN_MEMORY, outage: "safe-refusals" } },
    store: (Store) =>
      class extends Store {
        updateSetting(name, update) {
          return super.updateSetting(name, (value) => (name === "pause" ? null : update(value)));
        }
      },
  },
];
