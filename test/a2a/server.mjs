// The real SDK's server on loopback, with faults on cue. As a process of its own: server.mjs FOLDER OPTIONS
import { once } from "node:events";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { AgentCard, Task } from "@a2a-js/sdk";
import { DefaultRequestHandler, InMemoryTaskStore, ServerCallContext } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, restHandler } from "@a2a-js/sdk/server/express";
import express from "express";
import { withDeduplication } from "../../dist/api/a2a.js";
import { booksIn } from "../rig/books.mjs";
import { scriptedExecutor } from "./executor.mjs";

// The SDK logs every error that it answers with.
console.error = console.warn = () => {};

/** The SDK's stores cannot delete. With `books` this one also outlives its process. */
class PurgeableStore extends InMemoryTaskStore {
  purged = new Set();

  static async open(books) {
    const store = new PurgeableStore();
    for (const task of books?.lines("tasks") ?? [])
      await store.save(Task.fromJSON(task), new ServerCallContext());
    return Object.assign(store, { books });
  }
  save(task, context) {
    this.books?.add("tasks", Task.toJSON(task));
    return super.save(task, context);
  }
  async load(id, context) {
    return this.purged.has(id) ? undefined : super.load(id, context);
  }
  async list(params, context) {
    const page = await super.list({ ...params, pageSize: this.pageSize ?? params.pageSize }, context);
    return { ...page, tasks: page.tasks.filter(({ id }) => !this.purged.has(id)) };
  }
}

const CALLS = [
  ["card", /agent-card/],
  ["send", /Send\w*Message|message[:/]/],
  ["cancel", /cancel/i],
  ["subscribe", /subscribe/i],
  ["list", /ListTasks|\/tasks$/],
  ["get", /./],
];

/** What can befall one request. */
export const FAULTS = {
  loseRequest: (request) => request.socket.destroy(),
  /** The agent runs to its end, and no byte of the answer arrives. */
  loseAnswer(request, response, next) {
    Object.assign(response, { flushHeaders() {}, write: () => true, end: () => request.socket.destroy() });
    next();
  },
  status:
    (code, headers = {}) =>
    (_request, response) =>
      response.status(code).set(headers).end(),
};

export async function startServer(folder, options = {}) {
  const books = booksIn(folder);
  const faults = [];
  const streams = new Set();
  let app;
  let handler;
  const http = createServer((request, response) => app(request, response));

  const server = {
    port: options.port ?? 0,
    stopped: false,
    requests: [],
    calls: (call) => server.requests.filter((request) => request.call === call),
    messages: () => server.calls("send").map(({ params }) => params.message),
    /** The next request of this kind meets the fault, which is an Express middleware. */
    onNext: (call, fault) => faults.push({ call, fault }),
    purge: (id) => server.store.purged.add(id),
    cut: () => http.closeAllConnections(),
    endStreams() {
      for (const response of streams) Object.assign(response.end(), { write: () => true });
    },
    refuse: () => void http.close(),
    listen: () => once(http.listen(server.port, "127.0.0.1"), "listening"),
    /** Starts again, with what is on disk and nothing else. */
    async restart(changes = {}) {
      Object.assign(options, changes);
      await handler?.close?.();
      app = await build();
    },
    async die() {
      await server.restart();
      server.cut();
    },
    async stop() {
      server.stopped = true;
      http.close();
      server.cut();
      await handler.close?.();
    },
  };

  function observe(request, response, next) {
    const [call] = CALLS.find(([, pattern]) => pattern.test(request.body?.method ?? request.path));
    const { headers, body } = request;
    server.requests.push({ call, headers, params: body?.params ?? body, at: Date.now() });
    if (headers.accept === "text/event-stream")
      streams.add(response.on("close", () => streams.delete(response)));
    if (options.token && call !== "card" && headers.authorization !== `Bearer ${options.token}`)
      return response.status(401).end();
    const at = faults.findIndex((fault) => fault.call === call);
    return at < 0 ? next() : faults.splice(at, 1)[0].fault(request, response, next);
  }

  async function build() {
    const { transport = "JSONRPC", version = "1.0", streaming = true, ledger, durable, wrap } = options;
    const card = AgentCard.fromJSON({
      name: "scripted",
      description: "Follows a script",
      version: "1",
      supportedInterfaces: [
        {
          url: `${options.pointsTo ?? server.url}/a2a`,
          protocolBinding: transport,
          protocolVersion: version,
        },
      ],
      capabilities: { streaming, extensions: options.extensions },
      defaultInputModes: ["text/plain"],
    });
    server.store = await PurgeableStore.open(durable ? books : undefined);
    const parts = [card, server.store, scriptedExecutor(books, server), ...Array(5)];
    const inner = new DefaultRequestHandler(...parts, { validateInputModes: true });
    handler = ledger
      ? await withDeduplication(inner, { db: books.path(ledger), retain: options.retain })
      : inner;
    const requestHandler = wrap?.(handler, inner) ?? handler;
    const userBuilder = async ({ headers }) => ({ isAuthenticated: true, userName: headers["x-user"] ?? "" });
    const binding = { requestHandler, userBuilder, legacyCompat: { enabled: version === "0.3" } };
    return express()
      .use(express.json(), observe)
      .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }))
      .use("/a2a", transport === "JSONRPC" ? jsonRpcHandler(binding) : restHandler(binding));
  }

  await server.listen();
  server.port = http.address().port;
  server.url = `http://127.0.0.1:${server.port}`;
  await server.restart();
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  console.log((await startServer(process.argv[2], JSON.parse(process.argv[3]))).url);
