// A webhook service: each delivery becomes one prompt, however often it is repeated. Run as many replicas as you
// like on one outbox. Any of them takes a webhook, and any of them streams any prompt's progress.
//
//   WEBHOOK_TOKEN=secret PORT=8080 node server.mjs node ../agent.mjs
//   curl -H 'Authorization: Bearer secret' -d '{"id": "4711", "task": "Refund order 4711"}' localhost:8080/hooks
//   curl -H 'Authorization: Bearer secret' localhost:8080/prompts/4711/events
//
// ACP_RETRY_DB names the outbox: a file for the replicas of one machine, or else a Postgres URL.
import { createHash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { AcpRetryError, openOutbox } from "acp-retry";

const { WEBHOOK_TOKEN, HOST = "127.0.0.1", PORT = "8080" } = process.env;
const [command, ...args] = process.argv.slice(2);
if (!WEBHOOK_TOKEN || !command)
  throw new Error("Usage: WEBHOOK_TOKEN=secret node server.mjs AGENT [ARGS...]");

const LARGEST_BODY = 1024 * 1024;
/** Below the 30 s after which Kubernetes kills a container. Raise both if your turns take longer. */
const DRAIN_SECONDS = 25;
const STATUSES = { "bad-input": 400, "unknown-key": 404, "key-conflict": 409, closed: 503 };

const outbox = await openOutbox({
  agent: { command, args, env: { WEBHOOK_TOKEN: undefined } },
  permissions: "approve-all",
  concurrency: 4,
});

async function route(request, response) {
  const { method, url, headers } = request;
  // `server.close` spares a connection that is busy, and its client could keep using it for the whole drain.
  if (!server.listening) response.setHeader("connection", "close");
  const digest = (value = "") => createHash("sha256").update(value).digest();
  if (!timingSafeEqual(digest(headers.authorization), digest(`Bearer ${WEBHOOK_TOKEN}`)))
    return answer(response, 401, { error: "wrong token" });
  if (method === "POST" && url === "/hooks") return takeHook(request, response);
  if (method === "GET" && url === "/stats") return answer(response, 200, await outbox.stats());
  const key = /^\/prompts\/([^/?]+)\/events$/.exec(url)?.[1];
  if (method === "GET" && key) return stream(decodeURIComponent(key), headers["last-event-id"], response);
  answer(response, 404, { error: "no such route" });
}

/** It answers only once the prompt is durable, so a sender that got no answer may simply try again. */
async function takeHook(request, response) {
  if (!(Number(request.headers["content-length"]) <= LARGEST_BODY))
    return answer(response, 413, { error: `give a Content-Length of at most ${LARGEST_BODY}` });
  const { id, task } = JSON.parse(await text(request)) ?? {};
  answer(
    response,
    202,
    await outbox.send({ key: id, prompt: task, traceparent: request.headers.traceparent }),
  );
}

/** Server-sent events. A client whose replica goes away asks another, with the id of the last event that it got. */
async function stream(key, after, response) {
  const gone = new AbortController();
  response.on("close", () => gone.abort());
  for await (const update of outbox.watch(key, { after, signal: gone.signal })) {
    if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
    if (!response.write(`id: ${update.cursor}\ndata: ${JSON.stringify(update)}\n\n`))
      await once(response, "drain", { signal: gone.signal });
  }
  response.end("event: end\ndata: settled\n\n");
}

function answer(response, status, body) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

function statusOf(error) {
  if (error instanceof SyntaxError || error instanceof URIError) return 400;
  return (error instanceof AcpRetryError && STATUSES[error.code]) || 500;
}

const server = createServer((request, response) =>
  route(request, response).catch((error) => {
    const status = statusOf(error);
    if (status === 500 && error.name !== "AbortError") console.error(error);
    if (response.headersSent) response.end();
    else answer(response, status, { error: status === 500 ? "it failed; try again" : error.message });
  }),
);
await once(server.listen(Number(PORT), HOST), "listening");
console.log(`listening on http://${HOST}:${server.address().port}`);

await Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")]);
server.close();
// Running turns end first, and their streams go on meanwhile. Queued prompts are left to the other replicas.
await outbox.close({ timeout: DRAIN_SECONDS });
server.closeAllConnections();
