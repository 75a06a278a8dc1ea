import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { WebSocketServer } from "ws";
import { parseAddress } from "../../src/rpc/address.js";
import { dialerFor } from "../../src/rpc/dial.js";
import { rawClient } from "../rig/raw-client.js";

const greeting = (request) =>
  JSON.stringify({ jsonrpc: "2.0", id: JSON.parse(request).id, result: { protocolVersion: 1 } });

for (const scheme of ["ws", "http"]) {
  test(`a reconnect over ${scheme} carries the affinity cookie, and another dialer does not`, async (t) => {
    const cookies = [];
    const server = createServer(async (request, response) => {
      if (request.method === "GET")
        return response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
      if (request.method !== "POST") return response.writeHead(202).end();
      cookies.push(request.headers.cookie);
      const headers = {
        "content-type": "application/json",
        "acp-connection-id": "c",
        "set-cookie": "host=b",
      };
      response.writeHead(200, headers).end(greeting(Buffer.concat(await request.toArray())));
    });
    new WebSocketServer({ server })
      .on("headers", (headers) => headers.push("Set-Cookie: host=b"))
      .on("connection", (socket, request) => {
        cookies.push(request.headers.cookie);
        socket.on("message", (text) => socket.send(greeting(text)));
      });
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close().closeAllConnections());
    const address = parseAddress(`${scheme}://127.0.0.1:${server.address().port}`);
    const dial = dialerFor(address, null);
    for (const connect of [dial, dial, dialerFor(address, null)])
      await (await rawClient(await connect())).close();
    assert.deepEqual(cookies, [undefined, "host=b", undefined]);
  });
}
