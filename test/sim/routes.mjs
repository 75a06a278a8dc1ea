// The four ways to an agent. Each gives the `agent` option, and sets `world.processes`.
import { Agent } from "./agent.mjs";
import { Machine, Tree } from "./machine.mjs";
import { ClientEnd, Gateway, Ledger, Server } from "./product.mjs";
import { newLedgerStore } from "./stores.mjs";
import { socketTo } from "./wire.mjs";

const COMMAND = { command: "agent", args: [], env: {} };
const RETAIN_MS = 7 * 86_400_000;

export const ROUTES = {
  child(world) {
    world.processes = new Machine(world, (tree, write) => onStdio(new Agent(world, tree), write));
    return COMMAND;
  },

  embedded(world) {
    const store = newLedgerStore(world);
    world.processes = new Machine(world, (tree, write) => behindLedger(world, store, tree, write));
    return COMMAND;
  },

  socket(world) {
    world.processes = new Machine(world, null);
    return listening(world, () => {
      const tree = new Tree(world);
      const agent = new Agent(world, tree);
      return { process: tree.process, start: async () => (stream) => converse(agent, stream) };
    });
  },

  serve(world) {
    const { witness, keeps } = world.scenario.traits;
    // A server waits for kept commands if its agent has a profile, whichever that is.
    const command = witness !== "none" && keeps ? { ...COMMAND, witness: "claude" } : COMMAND;
    let store = null;
    let closes = world.scenario.closesServer ? 1 : 0;
    world.processes = new Machine(world, (tree, write) => onStdio(new Agent(world, tree), write));
    return listening(world, () => {
      const isWiped = store !== null && world.oracle.mayHideOpenRuns && world.fault("ledger-is-wiped");
      if (isWiped) world.oracle.hideOpenRuns();
      if (store === null || isWiped) store = newLedgerStore(world);
      const { warn } = world;
      const process = world.spawn("server");
      const start = async () => {
        const ledger = await Ledger.over(store, RETAIN_MS, warn, world);
        const server = new Server({ ledger, command, idleMs: null, onIdle() {}, warn });
        const close = () => server.close(world.pick("gently", "now")).then(() => world.kill(process));
        // A focus may have the first server closed in mid-work, as by Ctrl-C.
        if (closes-- > 0) world.after(process, world.below(4_000), close);
        return (stream) => server.accept(stream);
      };
      return { process, start };
    });
  },
};

function onStdio(agent, write) {
  const client = agent.connect(write);
  return { receive: (message) => agent.receive(client, message), endOfInput: () => agent.endOfInput(client) };
}

async function converse(agent, stream) {
  const [reader, writer] = [stream.readable.getReader(), stream.writable.getWriter()];
  const client = agent.connect(writer.write);
  for (let next = await reader.read(); !next.done; next = await reader.read())
    agent.receive(client, next.value);
  agent.disconnect(client);
  await writer.close();
}

/** The parts of `withLedger`, which itself keeps state for a whole real process. */
function behindLedger(world, store, tree, write) {
  const soon = (step) => world.after(tree.process, 0, step);
  const transport = { write: async (message) => write(message), close() {} };
  const client = new ClientEnd(transport, "", Infinity);
  const opened = (async () => {
    const ledger = await Ledger.over(store, RETAIN_MS, world.warn, world);
    const toAgent = (message) => soon(() => inner.receive(message));
    const gateway = new Gateway(ledger, await ledger.enrol(null), toAgent, {
      cancelled() {},
      ended() {},
    });
    const inner = onStdio(new Agent(world, tree), (message) => {
      world.log("<=", message);
      soon(() => gateway.fromAgent(message));
    });
    gateway.join(client);
    return gateway;
  })().catch(() => world.kill(tree.process));
  return {
    receive: async (message) => (await opened)?.fromClient(client, message),
    async endOfInput() {
      const gateway = await opened;
      client.leave();
      await gateway?.caughtUp();
      while (gateway?.turns.size > 0) await world.sleep(tree.process, 250);
      world.kill(tree.process);
    },
  };
}

/** A server that is started again some time after each death. */
function listening(world, create) {
  let up = null;
  const boot = () => {
    const { process, start } = create();
    process.atExit.push(() => {
      const outage = world.chance(0.9) ? world.below(500) : 6_000;
      up = null;
      world.disturb(outage + 100);
      world.after(world.nature, outage, boot);
    });
    const listen = (accept) => (up = process.alive ? { process, accept } : null);
    world.after(process, 0, () => start().then(listen, () => world.kill(process)));
  };
  boot();
  return () => {
    if (up === null) throw new Error("connection refused");
    const { process, accept } = up;
    const { near, far } = socketTo(world, process);
    world.after(process, 0, () => accept(far));
    return near;
  };
}
