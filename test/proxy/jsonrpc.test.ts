import assert from "node:assert/strict";
import { PassThrough, Writable } from "node:stream";
import { describe, it } from "node:test";
import { verdictOf, withRetry } from "acp-retry";
import { fromStream, toStream } from "acp-retry/jsonrpc";
import {
  CancellationTokenSource,
  createMessageConnection,
  ResponseError,
  StreamMessageReader,
  StreamMessageWriter,
} from "vscode-jsonrpc/node";
import { rawClient, stopReasonOf } from "../rig/raw-client.js";
import { assertHas, until } from "../rig/rig.js";

/** Two ends with `Content-Length` framing between them. */
function pipes() {
  const [up, down] = [new PassThrough(), new PassThrough()];
  const end = (input, output) => [new StreamMessageReader(input), new StreamMessageWriter(output)];
  return { near: end(down, up), far: end(up, down), down };
}

function listening(t, reader, writer) {
  const connection = createMessageConnection(reader, writer);
  t.after(() => connection.dispose());
  connection.listen();
  return connection;
}

const failureOf = async (call) =>
  Promise.resolve()
    .then(call)
    .then(assert.fail, (error) => error);

describe("acp-retry/jsonrpc", () => {
  it("puts an agent with header framing behind withRetry", async (t) => {
    const { near, far } = pipes();
    const answers = {
      initialize: { protocolVersion: 1 },
      "session/new": { sessionId: "s" },
      "session/prompt": { stopReason: "end_turn" },
    };
    listening(t, ...far).onRequest((method) => answers[method]);
    const client = await rawClient(withRetry(() => toStream(...near)));
    assert.equal(stopReasonOf(await client.prompt(await client.newSession(), "hi", {})), "end_turn");
    await client.close();
  });

  it("gives all that arrived before a close", async () => {
    const { near, far, down } = pipes();
    const sent = Array.from({ length: 30 }, (_, at) => ({ jsonrpc: "2.0", method: `m${at}` }));
    await Promise.all(sent.map((message) => far[1].write(message)));
    down.end();
    const got = [];
    for await (const message of toStream(...near).readable) got.push(message);
    assert.deepEqual(got, sent);
  });

  it("turns a cancellation token into ACP's cancel, and back", async (t) => {
    const [up, down] = [new TransformStream(), new TransformStream()];
    const { reader, writer } = fromStream({ readable: down.readable, writable: up.writable });
    const connection = listening(t, reader, writer);
    const [fromIt, toIt] = [up.readable.getReader(), down.writable.getWriter()];
    const source = new CancellationTokenSource();
    connection.sendRequest("_slow", {}, source.token).catch(() => {});
    const { id } = (await fromIt.read()).value;
    source.cancel();
    assertHas((await fromIt.read()).value, { method: "$/cancel_request", params: { requestId: id } });
    connection.onRequest("_ask", async (_, token) => {
      await until("the cancel", () => token.isCancellationRequested);
      return "withdrawn";
    });
    await toIt.write({ jsonrpc: "2.0", id: "q", method: "_ask", params: {} });
    await toIt.write({ jsonrpc: "2.0", method: "$/cancel_request", params: { requestId: "q" } });
    assertHas((await fromIt.read()).value, { id: "q", result: "withdrawn" });
  });
});

describe("verdictOf, on vscode-jsonrpc's errors", () => {
  const UNKNOWN = { verdict: "possibly-incorporated", cause: "link-closed" };

  it("takes a write error for no proof", async (t) => {
    const broken = new Writable({ write: (_chunk, _encoding, done) => done(new Error("EPIPE")) });
    const connection = listening(
      t,
      new StreamMessageReader(new PassThrough()),
      new StreamMessageWriter(broken),
    );
    assertHas(verdictOf(await failureOf(() => connection.sendRequest("session/prompt", {}))), UNKNOWN);
  });

  it("calls safe only a request that a closed connection never made", async (t) => {
    const connection = listening(t, ...pipes().near);
    const open = connection.sendRequest("session/prompt", {});
    connection.dispose();
    assertHas(verdictOf(await failureOf(() => open)), UNKNOWN);
    const late = await failureOf(() => connection.sendRequest("session/prompt", {}));
    assertHas(verdictOf(late), { verdict: "safe-to-resend", reason: "not-sent" });
    assert.equal(verdictOf(new ResponseError(late.code, late.message)).verdict, "possibly-incorporated");
  });
});
