/** Waits for `event` to settle, for at most `ms` or until `hurry`. Leaves no timer behind. */
export function waitAtMost(ms: number, event: Promise<unknown>, hurry?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    // After a stall, timers fire before I/O is read. The extra turn lets in what had come in time.
    const timer = setTimeout(() => setImmediate(finish), hurry?.aborted ? 0 : ms);
    function finish(): void {
      clearTimeout(timer);
      hurry?.removeEventListener("abort", finish);
      resolve();
    }
    hurry?.addEventListener("abort", finish);
    event.then(finish, finish);
  });
}
