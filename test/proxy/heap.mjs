// Prints the heap's size, in MB, as sessions come and go through the proxy: node --expose-gc heap.mjs AGENT [ARG...]
import { withRetry } from "../../dist/api/with-retry.js";

const [command, ...args] = process.argv.slice(2);
const { readable, writable } = withRetry({ command, args });
const writer = writable.getWriter();
const awaited = new Map();
let lastId = 0;

async function read() {
  for await (const { id, result, error } of readable) {
    if (error) throw new Error(error.message);
    awaited.get(id)?.(result);
    awaited.delete(id);
  }
}

function request(method, params) {
  const id = ++lastId;
  void writer.write({ jsonrpc: "2.0", id, method, params });
  return new Promise((resolve) => awaited.set(id, resolve));
}

async function talk(text, closes) {
  const { sessionId } = await request("session/new", { cwd: "/", mcpServers: [] });
  await request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
  if (closes) await request("session/close", { sessionId });
}

async function heapAfter(batches, batch) {
  for (let at = 0; at < batches; at++) await batch(at);
  await request("_test/ping", {});
  // Buffers are freed a moment after the collection that finds them dead.
  await globalThis.gc({ type: "major", execution: "async" });
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return (heapUsed + external) / 1e6;
}

const hundred = () => Promise.all(Array.from({ length: 100 }, () => talk("hello", true)));
void read();
await request("initialize", { protocolVersion: 1 });
const warm = await heapAfter(20, hundred);
const closed = await heapAfter(100, hundred);
const large = await heapAfter(30, () => talk(Buffer.alloc(1_000_000, "x").toString(), false));
console.log(JSON.stringify({ warm, closed, large }));
await writer.close();
