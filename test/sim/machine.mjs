// Child processes: an agent on pipes, the commands that it starts, and how all of them are stopped.
import { Keeper } from "./keeper.mjs";
import { Pipe, writeAsClient } from "./wire.mjs";

const GRACE_MS = 5_000;
const INPUT_CLOSED_MS = 1_000;
/** `serve` looks once a second for a process that would not die. */
const NOTICED_MS = 1_100;

const COMPLETED = { status: "completed", exitCode: 0, output: "Done" };
const FAILED = { status: "failed", exitCode: 1, output: "The bank is busy" };
/** All that a shell can say of a command that was killed midway, whether it had acted or not. */
const KILLED = { status: "failed", exitCode: 137 };

/** An agent's process and its commands, which outlive it. */
export class Tree {
  commands = new Set();
  #watchers = [];

  constructor(world) {
    this.world = world;
    this.parent = world.current;
    this.process = world.spawn("agent");
    this.process.atExit.push(() => this.#changed());
    const { keeps, witness, route } = world.scenario.traits;
    this.keeper =
      keeps && witness !== "none" && ["child", "serve"].includes(route) ? new Keeper(world, this) : null;
  }

  /** `effect` takes place at some moment of the command's run, unless it fails or is killed first. */
  startCommand(run, effect, onExit) {
    const { world } = this;
    // What a stop will report of a command that it cannot end.
    const processState = world.fault("command-will-not-die")
      ? "running"
      : !run.staysInSight && !(run.isWitnessed && this.keeper) && world.fault("command-escapes")
        ? "unknown"
        : null;
    const isSlow = processState !== null || world.fault("command-is-slow");
    const ms = isSlow ? 2_000 + world.below(10_000) : world.below(200);
    const command = Object.assign(world.spawn("command"), { run, processState, startedAt: world.now });
    this.commands.add(command);
    run.commands++;
    run.isHidden ||= processState === "unknown";
    command.atExit.push(() => {
      run.commands--;
      if (processState === "running") world.disturb(NOTICED_MS);
      this.commands.delete(command);
      this.#changed();
      world.after(this.process, 0, onExit);
    });
    const fails = run.isWitnessed && world.fault("command-fails");
    if (!fails) world.after(command, world.below(ms + 1), effect);
    const end = (result) => () => world.kill(Object.assign(command, { result }));
    world.after(command, ms, end(fails ? FAILED : COMPLETED));
    if (run.isWitnessed && world.fault("command-is-killed"))
      world.after(command, world.below(ms), end(KILLED));
    return command;
  }

  /** One that has escaped does not show in the process table as the agent's. */
  commandsSince(since) {
    return [...this.commands]
      .filter(({ startedAt, processState }) => startedAt >= since && processState !== "unknown")
      .map(({ pid, name }) => ({ pid, command: name }));
  }

  /** Kills those that can be killed, and gives what is then known of them all. */
  killCommands(commands) {
    let processState = "stopped";
    for (const command of commands) {
      if (command.processState === null) this.world.kill(command);
      else if (processState !== "running") processState = command.processState;
    }
    return processState;
  }

  #changed() {
    for (const look of this.#watchers) look();
  }

  #until(holds, ms, hurry) {
    const { world } = this;
    const waiter = world.current;
    if (holds() || hurry.aborted) return undefined;
    return new Promise((resolve) => {
      world.after(waiter, ms, resolve);
      this.#watchers.push(() => holds() && world.after(waiter, 1, resolve));
    });
  }

  /** In the product's order: grace for commands, the end of input, then signals. */
  async stop({ busySince, hurry }, closeInput) {
    const { world } = this;
    const stopper = world.current;
    await world.sleep(stopper, world.below(20));
    // A server stops the keepers of an orphan too.
    const spares =
      busySince !== null && !hurry.aborted && !(closeInput === null && stopper.name.startsWith("server"));
    const doomed = () =>
      [...this.commands].filter(({ isKept, startedAt }) => !(spares && isKept && startedAt >= busySince));
    if (busySince !== null) await this.#until(() => doomed().length === 0, GRACE_MS, hurry);
    closeInput?.();
    if (closeInput) await this.#until(() => !this.process.alive, INPUT_CLOSED_MS, hurry);
    if (stopper.alive) world.kill(this.process);
    await world.sleep(stopper, world.below(20));
    return this.killCommands(doomed());
  }
}

/** The product's port to processes. */
export class Machine {
  #trees = new Map();

  /** `boot(tree, write)` starts the program, and gives `{ receive, endOfInput }`. */
  constructor(world, boot) {
    this.world = world;
    this.boot = boot;
  }

  newRecord() {
    return { processTag: this.world.uniqueName("tag"), host: "sim", processes: [] };
  }

  own() {
    return { host: "sim", pid: this.world.current.pid, start: "0" };
  }

  async stateOf({ pid }) {
    return this.world.spawned[pid].alive ? "running" : "stopped";
  }

  async stopOrphan({ processTag }, options) {
    return this.#trees.get(processTag)?.stop(options, null) ?? "stopped";
  }

  keptResults = async (processTag, sessionId, wait) => {
    return this.#trees.get(processTag)?.keeper?.results(sessionId, wait) ?? { results: [], running: false };
  };

  forget = async (processTag, sessionId) => {
    if (this.world.current.alive) this.#trees.get(processTag)?.keeper?.forget(sessionId);
  };

  spawn(_command, { processTag }, listener) {
    const { world } = this;
    const parent = world.current;
    const isClient = !parent.name.startsWith("server");
    const tree = new Tree(world);
    const agent = tree.process;
    this.#trees.set(processTag, tree);
    let program;
    let isDown = false;
    let stopping;
    const down = () => {
      if (isDown) return;
      isDown = true;
      link.open = false;
      listener.down({ cause: "agent-exited", detail: "the agent exited" });
    };
    const stdin = new Pipe(
      world,
      agent,
      (message) => program.receive(message),
      () => program.endOfInput(),
    );
    const stdout = new Pipe(world, parent, listener.message, down);
    const write = (message) => {
      if (!agent.alive) return;
      world.log(isClient ? "<-" : "<=", message);
      stdout.write(message);
      // Its exit is reported, while the agent under it keeps the pipes and works on.
      if (world.fault("launcher-dies", 0.3)) world.after(parent, 5, down);
    };
    world.after(agent, 0, () => {
      if (world.fault("agent-fails-to-start")) world.kill(agent);
      else program = this.boot(tree, write);
    });
    agent.atExit.push(() => stdout.end());
    parent.atExit.push(() => stdin.end());
    if (!parent.alive) world.kill(agent);
    const closeInput = () => {
      Object.assign(link, { open: false, inputClosed: true });
      stdin.end();
    };
    const link = {
      open: true,
      inputClosed: false,
      stderrTail: () => [],
      pause() {},
      resume() {},
      drained: () => null,
      commandsSince: async (since) => tree.commandsSince(since),
      stopCommands: async (commands) =>
        tree.killCommands([...tree.commands].filter(({ pid }) => commands.some((each) => each.pid === pid))),
      send(message) {
        if (message.method === "session/prompt" && world.fault("agent-dies", 0.5)) world.kill(agent);
        // Only on Linux is a death noticed before the write.
        if (!agent.alive && world.chance(0.5)) link.open = false;
        if (!link.open) return false;
        if (isClient) writeAsClient(world, stdin, message);
        else stdin.write(message);
        return true;
      },
      stop(options) {
        stopping ??= tree.stop(options, closeInput).then(async (processState) => {
          while (!isDown) await world.sleep(parent, 5);
          return processState;
        });
        return stopping;
      },
    };
    return link;
  }
}
