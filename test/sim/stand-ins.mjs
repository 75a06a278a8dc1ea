// What the product's copy gets in place of the operating system: time, chance, processes and the disk.
import { LightController, LightSignal } from "./signals.mjs";

let world;

export function enter(next) {
  world = next;
}

class Timer {
  constructor(fire, ms) {
    this.event = world.after(world.current, Math.max(1, Math.ceil(ms)), fire, true);
  }

  unref() {
    return this;
  }
}

export const globals = {
  setTimeout: (fire, ms = 0) => new Timer(fire, ms),
  clearTimeout: (timer) => timer && world.callOff(timer.event),
  setInterval(fire, ms) {
    const again = () => {
      timer.event = new Timer(again, ms).event;
      fire();
    };
    const timer = new Timer(again, ms);
    return timer;
  },
  clearInterval: (timer) => timer && world.callOff(timer.event),
  setImmediate: (fire) => world.after(world.current, 0, fire),
  Date: class extends Date {
    static now = () => world.now;
  },
  Math: Object.assign(Object.create(Math), { random: () => world.random() }),
  AbortController: LightController,
  AbortSignal: LightSignal,
  performance: { now: () => world.now },
};

export const setTimeout = (ms) => new Promise((resolve) => new Timer(resolve, ms));
export const randomUUID = () => world.uniqueName("id");

export const ownProcess = () => ({ host: "sim", pid: world.current.pid, start: "0" });
export const processStateOf = async ({ pid }) => (world.processes[pid].alive ? "running" : "stopped");
export const newProcessRecord = () => ({ processTag: world.uniqueName("mark") });
export const spawnLink = (_command, processRecord, listener) =>
  world.machine.spawnLink(processRecord, listener);
export const stopOrphan = (processRecord, options) => world.machine.stopOrphan(processRecord, options);
export const openStore = async () => world.store;
