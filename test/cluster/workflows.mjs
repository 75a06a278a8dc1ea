// Ours, and beside it what a team would write without an outbox, with the same timeouts and retries.
import { condition, defineSignal, proxyActivities, setHandler } from "@temporalio/workflow";
import { ACTIVITY_OPTIONS } from "../../dist/temporal/workflow.js";

export { conversationWorkflow } from "../../dist/temporal/workflow.js";

const { plainPrompt } = proxyActivities(ACTIVITY_OPTIONS);

export async function plainConversation(host, keys) {
  let released = 0;
  setHandler(defineSignal("release"), (count) => {
    released = Math.max(released, count);
  });
  let sessionId = null;
  for (const [index, key] of keys.entries()) {
    await condition(() => index < released);
    sessionId = await plainPrompt(host, sessionId, key);
  }
}
