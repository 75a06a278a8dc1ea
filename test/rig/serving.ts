// `acp-retry serve` in front of the rig's agent.
import { connectTo, socketStream } from "../../src/link/socket.js";
import { until } from "./rig.js";

export async function serve(r, { flags = [], env = {}, listen = `unix:${r.books.path("agent.sock")}` } = {}) {
  const server = r.start(
    ["serve", "--listen", listen, "--db", "ledger.db", "--format", "json", ...flags, ...r.target],
    { env },
  );
  await until("the server", () => server.output.stdout.includes("\n") || server.child.exitCode !== null);
  const { address } = JSON.parse(server.output.stdout || JSON.stringify(server.output.stderr));
  return {
    ...server,
    address,
    dial: async () => socketStream(await connectTo(address.slice("unix:".length))),
  };
}

/**
 * Passes a stream on until its Nth message, in either direction, and then cuts it. That message is lost, and
 * `counter.count` goes on over all the streams that share it.
 */
export function cutAt(stream, counter) {
  const writer = stream.writable.getWriter();
  const reader = stream.readable.getReader();
  let isCut = false;
  const passes = (message) => {
    if (!isCut && ++counter.count === counter.at) {
      isCut = true;
      counter.lost = message.method ?? "a response";
      void Promise.allSettled([writer.close(), reader.cancel()]);
    }
    return !isCut;
  };
  return {
    readable: new ReadableStream({
      async pull(controller) {
        const { done, value } = await reader.read();
        if (!done && passes(value)) controller.enqueue(value);
        else controller.close();
      },
      cancel: () => reader.cancel(),
    }),
    writable: new WritableStream({
      write: (message) => (passes(message) ? writer.write(message) : undefined),
      close: () => writer.close().catch(() => {}),
    }),
  };
}
