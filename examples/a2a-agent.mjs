// An A2A agent that refunds orders, and runs each message at most once. It needs @a2a-js/sdk and express.
// Each refund is a line in refunds.log. It listens on 127.0.0.1, at the port in PORT or else 4100.
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { AgentCard, Task, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import { withDeduplication } from "acp-retry/a2a";
import express from "express";

const contexts = new Map();

function endTurn(bus, taskId, state, text) {
  const message = { messageId: crypto.randomUUID(), role: "ROLE_AGENT", parts: [{ text }] };
  const status = { state, message, timestamp: new Date().toISOString() };
  const update = TaskStatusUpdateEvent.fromJSON({ taskId, contextId: contexts.get(taskId), status });
  bus.publish(AgentEvent.statusUpdate(update));
}

const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    contexts.set(taskId, contextId);
    const status = { state: "TASK_STATE_WORKING" };
    bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status })));
    const [order] = /\d{4}/.exec(userMessage.parts.at(-1)?.content?.value) ?? [];
    if (order === undefined) return endTurn(bus, taskId, "TASK_STATE_INPUT_REQUIRED", "Which order?");
    appendFileSync("refunds.log", `${order}\n`);
    endTurn(bus, taskId, "TASK_STATE_COMPLETED", `Refunded order ${order}.`);
  },
  cancelTask: async (taskId, bus) => endTurn(bus, taskId, "TASK_STATE_CANCELED", "Cancelled."),
};

const app = express();
const server = app.listen(Number(process.env.PORT ?? 4100), "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;

const card = AgentCard.fromJSON({
  name: "Refunds",
  description: "Refunds an order.",
  version: "1",
  supportedInterfaces: [{ url: `${url}/a2a`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  capabilities: { streaming: true },
});

const inner = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const requestHandler = await withDeduplication(inner, { db: "ledger.db" });
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use("/a2a", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));

console.log(`Listening on ${url}`);
