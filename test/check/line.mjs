// The drilled agent's stdio. A flawed ledger is the real one, with its messages tampered with on the way.
import { createInterface } from "node:readline";

const metaOf = (message) => message.params?._meta?.["acp-retry"];
const swap = (message, from, to) => JSON.parse(JSON.stringify(message).replaceAll(from, to));

/** Gives the function that sends. */
export async function openLine(books, has, receive) {
  const print = (message) => void process.stdout.write(`${JSON.stringify(message)}\n`);
  const listen = (take) =>
    createInterface({ input: process.stdin }).on("line", (line) => take(JSON.parse(line)));
  if (!has("ledger")) {
    listen(receive);
    return print;
  }

  const { withLedger } = await import("../../dist/ledger/with-ledger.js");
  let ledgerId = "unknown";
  let texts = 0;

  function inward(message) {
    const { method, params } = message;
    const meta = metaOf(message);
    if (has("no-fencing") && method === "_acp-retry/status" && !books.lines("prompted").includes(params.key))
      params.key += "?";
    if (method === "session/prompt") books.add("prompted", meta.key);
    if (has("reruns") && method === "session/prompt" && meta.attempt > 2) meta.key += "+";
    if (has("cancels-any") && method === "session/cancel") delete params._meta;
    return has("keeps-id") ? swap(message, "the-same-id", ledgerId) : message;
  }

  function outward(message) {
    const { agentCapabilities, capabilities } = message.result ?? {};
    ledgerId = (agentCapabilities ?? capabilities)?._meta["acp-retry"].ledgerId ?? ledgerId;
    if (has("reruns") && message.method === "_acp-retry/accepted")
      return swap(message, message.params.key, message.params.key.replace("+", ""));
    if (has("rewords") && message.params?.update?.content?.text)
      return swap(message, "Done.", `Done ${++texts}.`);
    return has("keeps-id") ? swap(message, ledgerId, "the-same-id") : message;
  }

  const stdio = {
    readable: new ReadableStream({
      start: (controller) =>
        void listen((message) => controller.enqueue(inward(message))).on("close", () => controller.close()),
    }),
    writable: new WritableStream({ write: (message) => print(outward(message)) }),
  };
  const stream = withLedger(stdio, {
    db: books.path(has("forgets") ? `ledger-${process.pid}.db` : "ledger.db"),
  });
  const writer = stream.writable.getWriter();
  void (async () => {
    for await (const message of stream.readable) void receive(message);
  })();
  return (message) => void writer.write(message);
}
