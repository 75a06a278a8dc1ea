// A TCP proxy in front of the scratch cluster, which lets a test step in at a message of the client's.
import { once } from "node:events";
import { connect, createServer } from "node:net";

export async function proxyTo(t, url) {
  const target = new URL(url);
  const sockets = new Set();
  let trap = null;
  let refusing = false;
  const listener = createServer({ noDelay: true }, (client) => {
    if (refusing) return client.destroy();
    const server = connect({ port: Number(target.port), host: target.hostname, noDelay: true });
    const link = { client, server, detached: false, said: "" };
    for (const socket of [client, server]) {
      sockets.add(socket);
      socket.on("error", () => {});
      socket.on("close", () => {
        sockets.delete(socket);
        if (!link.detached) for (const end of [client, server]) end.end();
      });
    }
    server.on("data", (bytes) => link.detached || client.write(bytes));
    client.on("data", (bytes) => {
      if (link.detached) return;
      const text = bytes.toString("latin1");
      link.said = text.includes("BEGIN") ? text : link.said + text;
      if (!trap?.pattern.test(link.said)) return server.write(bytes);
      const { act, sprung } = trap;
      trap = null;
      const pass = (length = bytes.length) => server.write(bytes.subarray(0, length));
      /** From here on, neither side hears of the other. */
      const detach = () => {
        link.detached = true;
      };
      sprung(act({ client, server, pass, detach }));
    });
  }).listen(0, "127.0.0.1");
  await once(listener, "listening");
  const cutAll = () => {
    for (const socket of sockets) socket.destroy();
  };
  t.after(() => {
    listener.close();
    cutAll();
  });
  return {
    url: url.replace(`:${target.port}/`, `:${listener.address().port}/`),
    /** Calls `act` once, in place of passing on the message with which a transaction comes to match. */
    at: (pattern, act) =>
      new Promise((sprung) => {
        trap = { pattern, act, sprung };
      }),
    refuse(on) {
      refusing = on;
      if (on) cutAll();
    },
  };
}

export const COMMIT = /COMMIT\0/;

export function cutBefore({ client, server }) {
  client.destroy();
  server.destroy();
}

/** The server gets the message and answers it, and the answer is lost. */
export async function cutAfter({ client, server, pass, detach }) {
  detach();
  pass();
  await once(server, "data");
  cutBefore({ client, server });
}
