import type { Clock } from "../base/clock.js";

/** Timers by name. Setting one again replaces it. */
export class Deadlines<Name> {
  private readonly timers = new Map<Name, () => void>();

  constructor(private readonly clock: Clock) {}

  has(name: Name): boolean {
    return this.timers.has(name);
  }

  set(name: Name, ms: number, fire: () => void): void {
    this.clear(name);
    const callOff = this.clock.after(ms, () => {
      this.timers.delete(name);
      fire();
    });
    this.timers.set(name, callOff);
  }

  clear(...names: Name[]): void {
    for (const name of names) {
      this.timers.get(name)?.();
      this.timers.delete(name);
    }
  }
}
