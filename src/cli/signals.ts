const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** A terminal signals the whole group, and npx passes the signal on too. That is still one Ctrl-C. */
const ECHO_MS = 100;

/** Calls `stop` gently at the first signal, and again at each later one. Gives a function that ends the watch. */
export function onStopSignals(stop: (how: "gently" | "now") => void): () => void {
  let firstAt: number | null = null;
  const onSignal = (): void => {
    const isFirst = firstAt === null;
    firstAt ??= Date.now();
    if (isFirst) stop("gently");
    else if (Date.now() - firstAt > ECHO_MS) stop("now");
  };
  for (const signal of SIGNALS) process.on(signal, onSignal);
  return () => {
    for (const signal of SIGNALS) process.off(signal, onSignal);
  };
}
