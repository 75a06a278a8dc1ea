// `acp-retry serve` in front of the agent, reached through a relay that can cut the client's link.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pathOf, start } from "./processes.mjs";

export async function startServer(folder, agent, signal) {
  const [front, back] = ["relay.sock", "serve.sock"].map((name) => join(folder, name));
  const flags = ["--listen", `unix:${back}`, "--db", "ledger.db", "--format", "json"];
  const serve = [process.execPath, pathOf("../../dist/cli/main.js"), "serve", ...flags];
  const server = start([...serve, "--", agent.command, ...agent.args], { cwd: folder, signal });
  const { stderr } = await Promise.race([once(server.child.stdout, "data"), server.done]);
  if (stderr !== undefined) throw new Error(`serve did not start: ${stderr}`);

  const sockets = new Set();
  const relay = createServer((near) => {
    const far = connect(back);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.pipe(to);
      from.on("error", () => to.destroy()).on("close", () => sockets.delete(from));
    }
  });
  await once(relay.listen(front), "listening");

  function cut() {
    for (const socket of sockets) socket.destroy();
  }
  return {
    address: `unix:${front}`,
    cut,
    async stop() {
      relay.close();
      cut();
      server.child.kill("SIGINT");
      await server.done;
    },
  };
}
