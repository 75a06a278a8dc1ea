// An MCP server on stdio with one tool, `record`, which appends a word to the file named on the command line.
// A `gated` call makes the file `started` beside that one, and then waits for the file `gate`.
import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const beside = (name) => join(dirname(process.argv[2]), name);

const RECORD = {
  name: "record",
  description: "Records a word.",
  inputSchema: { type: "object", properties: { word: { type: "string" }, gated: { type: "boolean" } } },
};

const METHODS = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "books", version: "1.0.0" },
  }),
  "tools/list": () => ({ tools: [RECORD] }),
  "tools/call": async (params) => {
    if (params.arguments.gated) writeFileSync(beside("started"), "");
    while (params.arguments.gated && !existsSync(beside("gate"))) await sleep(20);
    appendFileSync(process.argv[2], `${params.arguments.word}\n`);
    return { content: [{ type: "text", text: "Recorded." }] };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const answer =
    method in METHODS
      ? { result: await METHODS[method](params) }
      : { error: { code: -32601, message: "Method not found" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
writeFileSync(beside("ended"), "yes");
