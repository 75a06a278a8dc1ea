// As much of AbortController as the product uses. Node's own takes a tenth of a schedule's time.
export class LightSignal {
  aborted = false;
  #listeners = new Set();

  static any(signals) {
    const controller = new LightController();
    for (const signal of signals) {
      if (signal.aborted) controller.abort();
      else signal.addEventListener("abort", () => controller.abort());
    }
    return controller.signal;
  }

  addEventListener(type, listener, options) {
    if (options?.signal?.aborted) return;
    this.#listeners.add(listener);
    options?.signal?.addEventListener(type, () => this.removeEventListener(type, listener));
  }

  removeEventListener(_type, listener) {
    this.#listeners.delete(listener);
  }

  /** For `setMaxListeners` of node:events. */
  setMaxListeners() {}

  fire() {
    if (this.aborted) return;
    this.aborted = true;
    for (const listener of [...this.#listeners]) if (this.#listeners.has(listener)) listener();
  }
}

export class LightController {
  signal = new LightSignal();

  abort() {
    this.signal.fire();
  }
}
