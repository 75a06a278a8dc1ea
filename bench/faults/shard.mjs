// One client, its agent and some of the conversations, in a folder. It carries out the faults that the agent cannot.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { pathOf, start } from "./processes.mjs";
import { startServer } from "./server.mjs";

/** Only ends a run that would otherwise hang: this long with no agent started and no fault carried out. */
const PATIENCE_MS = 300_000;

function layOut(folder, conversations) {
  return conversations.flatMap((plan) => {
    const cwd = join(folder, plan.name);
    mkdirSync(cwd, { recursive: true });
    writeFileSync(join(cwd, "plan.json"), JSON.stringify(plan));
    return plan.prompts.map(({ key }) => ({ key, conversation: plan.name, cwd }));
  });
}

/** Runs a script under clients/ to its end, and starts it again each time that a fault kills it. */
export async function superviseScript([script, variant], { folder, launch }) {
  for (;;) {
    const { code, stderr, struck } = await launch([process.execPath, pathOf(script), folder, variant]);
    if (code === 0) return;
    if (!struck) throw new Error(`the client in ${folder} failed: ${stderr}`);
  }
}

/** Resolves once the client is through, and every agent that it started has ended. */
export async function runShard(row, folder, conversations) {
  const prompts = layOut(folder, conversations);
  const agent = { command: process.execPath, args: [pathOf("agent.cjs"), join(folder, "control.sock")] };
  const stop = new AbortController();
  const { signal } = stop;
  const watchdog = setTimeout(() => end(new Error(`the client in ${folder} hangs`)), PATIENCE_MS);
  const agents = new Set();
  let server = null;
  let client = null;

  /** Runs the process that a fault of the kind "client-killed" is to hit. */
  async function launch(command, options) {
    client = start(command, { cwd: folder, signal, ...options });
    const launched = client;
    const result = await launched.done;
    signal.throwIfAborted();
    return { ...result, struck: launched.struck === true };
  }

  async function carryOut(kind) {
    watchdog.refresh();
    if (kind === "link-cut" && server === null) return "close-pipes";
    if (kind === "link-cut") server.cut();
    else if (client.kill()) await Object.assign(client, { struck: true }).done;
    return "done";
  }

  function end(reason) {
    stop.abort(reason);
    for (const socket of agents) socket.destroy();
  }

  const control = createServer((socket) => {
    watchdog.refresh();
    agents.add(socket);
    socket.on("error", () => {}).on("close", () => agents.delete(socket));
    socket.on("data", async (kind) => socket.write(await carryOut(String(kind))));
  });
  try {
    await once(control.listen(agent.args[1]), "listening");
    if (row.served) server = await startServer(folder, agent, signal);
    const work = { agent, address: server?.address, isBatch: row.isBatch, prompts };
    writeFileSync(join(folder, "work.json"), JSON.stringify(work));
    await row.run({ folder, launch });
  } catch (error) {
    end(error);
  }
  await server?.stop();
  await new Promise((resolve) => control.close(resolve));
  clearTimeout(watchdog);
  signal.throwIfAborted();
}
