/** Keeps writes that share a name in the order made, while the others go side by side. */
export class Lanes {
  private readonly last = new Map<string, Promise<unknown>>();

  /** Starts `work` once all earlier work under these names has ended, and `after` too. */
  run<T>(names: readonly string[], work: () => Promise<T>, after?: Promise<unknown>): Promise<T> {
    const earlier = new Set([after, ...names.map((name) => this.last.get(name))]);
    const result = Promise.all(earlier).then(work);
    const leave = (): void => {
      for (const name of names) if (this.last.get(name) === ended) this.last.delete(name);
    };
    const ended = result.then(leave, leave);
    for (const name of names) this.last.set(name, ended);
    return result;
  }

  /** Resolves when the work that has been handed in so far, under names with this prefix, has ended. */
  ended(prefix: string = ""): Promise<unknown> {
    return Promise.all([...this.last].filter(([name]) => name.startsWith(prefix)).map(([, end]) => end));
  }
}
