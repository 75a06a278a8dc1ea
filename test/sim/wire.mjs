// Pipes and sockets. As on real ones, messages keep their order, and what is lost is all from some point on.

/** Longer than a lease. */
export const FREEZE_MS = 32_000;
const END = Symbol("end");
const DONE = Promise.resolve();

/** One direction. */
export class Pipe {
  isEnded = false;
  /** It takes messages, and delivers none. */
  isSilent = false;
  #queue = [];
  #busyUntil = 0;

  constructor(world, reader, onMessage, onEnd) {
    this.world = world;
    this.reader = reader;
    this.deliver = () => {
      const message = this.#queue.shift();
      if (message === END) onEnd();
      else if (message !== undefined) onMessage(message);
    };
  }

  write(message) {
    if (this.isEnded || this.isSilent) return;
    const { world } = this;
    this.#busyUntil = Math.max(this.#busyUntil, world.now + world.below(4));
    this.#queue.push(message);
    world.after(this.reader, this.#busyUntil - world.now, this.deliver);
  }

  end() {
    this.isSilent = false;
    this.write(END);
    this.isEnded = true;
  }

  stall(ms) {
    this.#busyUntil = Math.max(this.#busyUntil, this.world.now) + ms;
    this.world.disturb(this.#busyUntil - this.world.now);
  }

  loseAll() {
    this.#queue = this.#queue.filter((message) => message === END);
  }
}

/** What a client writes. The oracle labels a prompt, so that it knows which attempt an agent is acting on. */
export function writeAsClient(world, pipe, message) {
  const client = world.current;
  world.log("->", message);
  pipe.write(message.method === "session/prompt" ? world.oracle.label(message) : message);
  // A proxy keeps no records, and promises nothing once it is dead.
  if (client.name.startsWith("client") && world.fault("client-dies-after-write", weightOf(message)))
    world.kill(client);
}

function weightOf({ method, result }) {
  // Denials are rare, and each decides how its turn may end.
  if (result?.outcome?.optionId === "reject" || result?.run === false) return 15;
  return method === "session/prompt" || method === "session/cancel" || result?.outcome || result?.run
    ? 3
    : 0.5;
}

/** One end of a socket, with as much of the `Stream` interface as the product uses. */
class SocketEnd {
  #arrived = [];
  #waiting = null;
  #isOver = false;

  constructor(world, owner, write) {
    this.input = new Pipe(
      world,
      owner,
      (value) => this.#take({ value, done: false }),
      () => this.#finish(),
    );
    const close = () => {
      if (owner.alive) this.output.end();
      // While a real socket closes, commits that were under way come back.
      return world.chance(0.5) ? DONE : world.sleep(owner, world.below(20));
    };
    const send = (message) => {
      if (owner.alive) write(message);
      return DONE;
    };
    const reader = { read: () => this.#read(), cancel: async () => this.#finish() };
    const writer = { write: send, close, abort: close, closed: new Promise(() => {}), desiredSize: 1 };
    this.stream = { readable: { getReader: () => reader }, writable: { getWriter: () => writer } };
    owner.atExit.push(() => {
      if (world.chance(0.5)) this.output.loseAll();
      this.output.end();
    });
  }

  #take(next) {
    const waiting = this.#waiting;
    this.#waiting = null;
    if (waiting !== null) waiting(next);
    else if (!this.#isOver) this.#arrived.push(next);
  }

  #finish() {
    this.#isOver = true;
    this.#take({ done: true });
  }

  #read() {
    if (this.#arrived.length > 0 || this.#isOver)
      return Promise.resolve(this.#arrived.shift() ?? { done: true });
    return new Promise((resolve) => (this.#waiting = resolve));
  }
}

/** Connects the current process to `server`, and gives a stream for each. */
export function socketTo(world, server) {
  // A focus may keep link faults to the moments at which an action is asked for or allowed.
  const aimed = ({ method, result }) =>
    Number(!world.scenario.aimsAtActions || method === "_acp-retry/action" || result?.run === true);
  const near = new SocketEnd(world, world.current, (message) => {
    const afterwards = disrupt(world, near.output, near.input, aimed(message) * weightOf(message));
    writeAsClient(world, near.output, message);
    afterwards?.();
  });
  const far = new SocketEnd(world, server, (message) => {
    const afterwards = disrupt(world, far.output, far.input, aimed(message) * 0.7);
    world.log("<-", message);
    far.output.write(message);
    afterwards?.();
  });
  near.output = far.input;
  far.output = near.input;
  return { near: near.stream, far: far.stream };
}

/** Strikes as a message is about to go `forth`. Gives what is left to do once it is written. */
function disrupt(world, forth, back, weight) {
  if (forth.isEnded) return null;
  if (world.fault("link-stalls", weight)) forth.stall(world.below(4_000));
  if (world.fault("link-goes-silent", weight)) {
    forth.isSilent = true;
    if (world.chance(0.5)) back.isSilent = true;
  }
  const isLate = world.fault("link-is-cut-and-delivers-late", weight);
  if (!isLate && !world.fault("link-is-cut", weight)) return null;
  if (isLate) forth.stall(world.below(2_000));
  return () => {
    if (!isLate) forth.loseAll();
    back.loseAll();
    forth.end();
    back.end();
  };
}
