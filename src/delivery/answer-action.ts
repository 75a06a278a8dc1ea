// Answers an agent that waits at the action boundary: the user's rules come first, and then the turn's reducer.
import type { ActionAnswer } from "../core/actions.js";
import type { AgentClient, Request } from "../core/agent-client.js";
import type { Call } from "../core/approvals.js";
import { TURN_IS_ENDING } from "../core/turn-actions.js";
import type { TurnDriver } from "./turn-driver.js";

export async function answerAction(
  turn: TurnDriver,
  client: AgentClient,
  request: Request,
  call: Call,
): Promise<ActionAnswer> {
  // A ledger asks again after a lost link, but obeys the first answer that reaches it, which may yet be our
  // earlier one. So a refusal now gets a line of its own, and the action stays on record as started.
  const isAskedAgain = turn.state.started.some(({ id }) => id === request.id);
  const refused = (what: Request): Request => (isAskedAgain ? { ...what, boundary: "asked" } : what);
  const vetting = turn.approvals && (await turn.approvals.vet(request, call, "boundary"));
  if (vetting?.type === "denied") {
    await turn.deny(refused(vetting.request), vetting.unwanted);
    return { run: false, message: vetting.message };
  }
  if (vetting?.type === "withdrawn") {
    await turn.withdraw(refused(vetting.request));
    return TURN_IS_ENDING;
  }
  const answer = await turn.take({ type: "act", request: vetting?.request ?? request });
  if (answer !== null) return answer;
  if (isAskedAgain) {
    if (client.open) await turn.withdraw(refused(request));
    return TURN_IS_ENDING;
  }
  // The turn began to end while the request was being saved, so it is on record as started, and will not be.
  await turn.take({
    type: "action-result",
    result: { sessionId: "", toolCallId: request.id, status: "not-run" },
  });
  await turn.withdraw(request);
  return TURN_IS_ENDING;
}
