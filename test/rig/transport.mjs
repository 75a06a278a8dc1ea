// The scripted agent's stdio: raw lines or, with `ledger` in the script, the SDK's stream behind `withLedger`.
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";

export async function openTransport(books, script, receive) {
  if (script().ledger === undefined) {
    return {
      send: (message) => process.stdout.write(`${script().banner ?? ""}${JSON.stringify(message)}\n`),
      start: () => createInterface({ input: process.stdin }).on("line", (line) => receive(JSON.parse(line))),
    };
  }
  const { ndJsonStream } = await import("@agentclientprotocol/sdk");
  const { withLedger } = await import("../../dist/index.js");
  const stdio = ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin));
  const stream = withLedger(stdio, { db: books.path("ledger.db"), ...script().ledger });
  const writer = stream.writable.getWriter();
  return {
    send: (message) => void writer.write(message),
    async start() {
      for await (const message of stream.readable) receive(message);
    },
  };
}
