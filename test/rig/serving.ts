// `acp-retry serve` in front of the rig's agent.
import { connectTo, socketStream } from "../../src/rpc/socket.js";
import { failingLink } from "../../src/testing/index.js";
import { until } from "./rig.js";

export async function serve(
  r,
  { flags = [], env = {}, node = [], listen = `unix:${r.books.path("agent.sock")}` } = {},
) {
  const server = r.start(
    ["serve", "--listen", listen, "--db", "ledger.db", "--format", "json", ...flags, ...r.target],
    { env, node },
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
  return failingLink(stream, (message) => {
    if (++counter.count !== counter.at) return false;
    counter.lost = message.method ?? "a response";
    return "cut-before";
  });
}
