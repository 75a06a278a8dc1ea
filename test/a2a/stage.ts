// The rig, with an A2A server in the place of its ACP agent.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { CancelTaskRequest, ListTasksRequest, SendMessageRequest } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";
import { a2aTarget } from "../../src/api/a2a.js";
import { rig, until } from "../rig/rig.js";
import { startServer } from "./server.mjs";

export const TRANSPORTS = ["JSONRPC", "HTTP+JSON"];
export const LEDGER = "ledger.db";

export async function stage(t, script = {}, options = {}) {
  // Hooks run in the order added. With its server gone, no turn keeps an outbox from closing.
  t.after(() => server.stop());
  const r = rig(t, script);
  const server = await startServer(r.folder, options);
  const { open } = r;
  return Object.assign(r, {
    server,
    target: ["--a2a", server.url],
    open: (more = {}) => open({ agent: undefined, target: a2aTarget(server.url, { headers: {} }), ...more }),
    cancels: () => r.books.lines("cancels"),
  });
}

/** A server that can be killed. */
export async function spawnServer(t, r, options) {
  const file = fileURLToPath(new URL("server.mjs", import.meta.url));
  const child = spawn(process.execPath, [file, r.folder, JSON.stringify(options)]);
  t.after(() => child.kill("SIGKILL"));
  const url = String((await once(child.stdout, "data"))[0]).trim();
  const kill = () => Promise.all([once(child, "exit"), child.kill("SIGKILL")]);
  return { url, port: Number(new URL(url).port), kill };
}

/** The SDK's own client, which knows nothing of acp-retry. */
export async function plainClient(url, headers = {}) {
  const client = await new ClientFactory().createFromUrl(url);
  // A connection that is kept would be one that a test's fault has cut.
  const options = { serviceParameters: { connection: "close", ...headers } };
  const requestOf = (text, { returnImmediately, metadata, tenant, ...ids } = {}) =>
    SendMessageRequest.fromJSON({
      message: { messageId: text, role: "ROLE_USER", parts: [{ text }], ...ids },
      configuration: { returnImmediately },
      metadata,
      tenant,
    });
  return {
    send: (text, fields = {}) => client.sendMessage(requestOf(text, fields), options),
    stream: (text, fields = {}) => client.sendMessageStream(requestOf(text, fields), options),
    get: (id) => client.getTask({ id, tenant: "" }, options),
    cancel: (id) => client.cancelTask(CancelTaskRequest.fromJSON({ id }), options),
    tasks: async (contextId = "") =>
      (await client.listTasks(ListTasksRequest.fromJSON({ contextId }), options)).tasks,
  };
}

export function reaches(outbox, key, state) {
  return until(`${key} to be ${state}`, async () => (await outbox.get(key))?.state === state);
}
