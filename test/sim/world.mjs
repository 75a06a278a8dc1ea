// Time, chance and processes. One event runs at a time, with all the promises that it settles.
const EPOCH = 1_700_000_000_000;
/** Far more than any schedule needs. Past either, some wait has no end. */
const LONGEST_MS = 2 * 3_600_000;
const MOST_EVENTS = 300_000;
const settled = Promise.resolve();

export class Process {
  alive = true;
  frozenUntil = 0;
  /** What the kernel does for it when it ends, such as closing its pipes. */
  atExit = [];

  constructor(name, pid) {
    this.name = name;
    this.pid = pid;
  }
}

export class World {
  now = EPOCH;
  /** When the last stall, freeze or outage ends. */
  disturbedUntil = EPOCH;
  /** The first broken promise. It ends the schedule. */
  violation = null;
  /** By pid. */
  spawned = [];
  /** The chance of each fault at each point where it can strike, and how many more may. */
  rates = new Map();
  budget = 0;
  struck = [];
  onFreeze = () => {};
  warn = (message) => this.log("warns", message);
  /** The product's port to time and chance. A timer belongs to the process that sets it. */
  clock = {
    now: () => this.now,
    monotonic: () => this.now - EPOCH,
    random: () => this.random(),
    uniqueId: () => this.uniqueName("id"),
    after: (ms, fire) => {
      const event = this.after(this.current, Math.max(1, Math.ceil(ms)), fire, true);
      return () => this.callOff(event);
    },
    afterInput: () => this.sleep(this.current, 0),
  };
  #state;
  #names = 0;
  /** The next event is last. */
  #events = [];

  /** `trace` is an array to fill with lines, or null. */
  constructor(seed, counts, trace, bug) {
    this.#state = Math.imul(seed ^ 0x5bd1e995, 0x2c1b3c6d);
    this.#state = Math.imul(this.#state ^ (this.#state >>> 15), 0x297a2d39);
    this.counts = counts;
    this.trace = trace;
    this.bug = bug;
    this.nature = this.spawn("world");
    this.current = this.nature;
  }

  /** SplitMix32. */
  random() {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let z = Math.imul(this.#state ^ (this.#state >>> 16), 0x21f0aaad);
    z = Math.imul(z ^ (z >>> 15), 0x735a2d97);
    return ((z ^ (z >>> 15)) >>> 0) / 2 ** 32;
  }

  below(limit) {
    return Math.floor(this.random() * limit);
  }

  chance(probability) {
    return this.random() < probability;
  }

  pick(...choices) {
    return choices[this.below(choices.length)];
  }

  uniqueName(prefix) {
    return `${prefix}${++this.#names}`;
  }

  count(name) {
    this.counts[name] = (this.counts[name] ?? 0) + 1;
  }

  log(what, detail) {
    if (this.trace === null) return;
    const more = detail === undefined ? "" : ` ${JSON.stringify(detail)}`;
    this.trace.push(`${String(this.now - EPOCH).padStart(7)} ${this.current.name.padEnd(9)} ${what}${more}`);
  }

  /** Whether the fault strikes here. `weight` favours the points at which it does the most harm. */
  fault(name, weight = 1) {
    if (this.budget === 0 || !this.current.alive) return false;
    const rate = this.rates.get(name);
    if (rate === undefined || !this.chance(rate * weight)) return false;
    this.budget--;
    this.struck.push(name);
    this.count(`fault:${name}`);
    this.log(`FAULT ${name}`);
    return true;
  }

  violate(check, detail) {
    this.log(`VIOLATION ${check}: ${detail}`);
    this.violation ??= { check, detail };
  }

  disturb(ms) {
    this.disturbedUntil = Math.max(this.disturbedUntil, this.now + ms);
  }

  spawn(role) {
    const process = new Process(`${role}${this.spawned.length || ""}`, this.spawned.length);
    this.spawned.push(process);
    return process;
  }

  /** Its code may run on to the end of this event, but nothing that it does has an effect. */
  kill(process) {
    if (!process.alive) return;
    process.alive = false;
    this.log(`${process.name} ends`);
    for (const step of process.atExit) step();
  }

  freeze(process, ms) {
    process.frozenUntil = Math.max(process.frozenUntil, this.now + ms);
    this.disturb(ms);
    this.onFreeze(ms);
  }

  after(process, ms, fire, isTimer = false) {
    return this.#insert({ time: this.now + ms, process, fire, isTimer });
  }

  #insert(event) {
    const events = this.#events;
    let at = events.length;
    for (; at > 0 && events[at - 1].time <= event.time; at--) events[at] = events[at - 1];
    events[at] = event;
    return event;
  }

  callOff(event) {
    const at = this.#events.indexOf(event);
    if (at >= 0) this.#events.splice(at, 1);
  }

  sleep(process, ms) {
    return new Promise((resolve) => this.after(process, ms, resolve));
  }

  /** Runs events until `story` has ended or a promise is broken. */
  play(story) {
    return new Promise((resolve) => {
      let over = false;
      let left = MOST_EVENTS;
      story.then(
        () => (over = true),
        (error) => this.violate("threw", error.stack),
      );
      // A tick that a microtask asks for comes once no microtask is left, and costs no turn of the event loop.
      const whenQuiet = () => process.nextTick(step);
      const step = () => {
        if (over || this.violation !== null) return resolve();
        const event = this.#next();
        if (event === undefined || --left === 0 || this.now > EPOCH + LONGEST_MS) {
          this.violate("every wait ends", "the schedule did not come to an end");
          return resolve();
        }
        this.current = event.process;
        try {
          event.fire();
        } catch (error) {
          this.violate("threw", error.stack);
        }
        settled.then(whenQuiet);
      };
      settled.then(whenQuiet);
    });
  }

  #next() {
    for (let event = this.#events.pop(); event !== undefined; event = this.#events.pop()) {
      const { alive, frozenUntil } = event.process;
      if (!alive) continue;
      if (frozenUntil <= event.time) {
        this.now = event.time;
        return event;
      }
      // As in Node, the timers of a process that thaws fire before it reads its input.
      event.time = frozenUntil + (event.isTimer ? 0 : 1);
      this.#insert(event);
    }
    return undefined;
  }
}
