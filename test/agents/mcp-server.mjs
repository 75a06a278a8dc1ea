// An MCP server on stdio with one tool, `record`, which appends a word to the file named on the command line.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

const RECORD = {
  name: "record",
  description: "Records a word.",
  inputSchema: { type: "object", properties: { word: { type: "string" } } },
};

const METHODS = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "books", version: "1.0.0" },
  }),
  "tools/list": () => ({ tools: [RECORD] }),
  "tools/call": (params) => {
    appendFileSync(process.argv[2], `${params.arguments.word}\n`);
    return { content: [{ type: "text", text: "Recorded." }] };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const answer =
    method in METHODS
      ? { result: METHODS[method](params) }
      : { error: { code: -32601, message: "Method not found" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
