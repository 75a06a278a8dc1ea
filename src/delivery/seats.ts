/** The turns of one agent go side by side, except that a prompt which may crash the agent has it to itself. */
export class Seats {
  private taken = 0;
  /** Those that wait to be alone, or are. They come before all others, who would otherwise never leave them room. */
  private loners = 0;
  private waiting: (() => void)[] = [];
  private isClosed = false;

  /** Gives a function that frees the seat, and may be called twice. */
  async take(alone: boolean): Promise<() => void> {
    if (alone) this.loners++;
    while (!this.isClosed && (alone ? this.taken : this.loners) > 0)
      await new Promise<void>((resolve) => this.waiting.push(resolve));
    this.taken++;
    let isHeld = true;
    return () => {
      if (!isHeld) return;
      isHeld = false;
      this.taken--;
      if (alone) this.loners--;
      this.callWaiting();
    };
  }

  get waiters(): number {
    return this.waiting.length;
  }

  /** The agent takes no more turns. Those who wait go on, and find that out. */
  close(): void {
    this.isClosed = true;
    this.callWaiting();
  }

  private callWaiting(): void {
    for (const call of this.waiting.splice(0)) call();
  }
}
