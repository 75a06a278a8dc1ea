import { type Envelope, ownEnvelope } from "../acp/envelope.js";
import { sessionIdIn, withMeta } from "../acp/extension.js";
import { fingerprint } from "../base/fingerprint.js";
import type { Message } from "../core/link.js";
import { INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST } from "../rpc/peer.js";
import type { LedgerStore } from "../store/ledger-store.js";
import type { AgentEnd } from "./agent-end.js";
import type { ClientEnd } from "./client-end.js";
import { type ClientMessage, isAttach } from "./client-messages.js";
import { refusalFor } from "./refusals.js";

export const STILL_REPLAYING: Message = {
  error: { code: INTERNAL_ERROR, message: "The agent is still replaying this session" },
};

/** A keyed `session/new`. A repeat gives the same session, open in this agent. */
export async function newSession(
  store: LedgerStore,
  agent: AgentEnd,
  client: ClientEnd,
  request: ClientMessage<"keyed-session">,
): Promise<Message> {
  const { key, cwd } = request;
  const print = fingerprint(cwd);
  let known = await store.session(client.caller, key);
  if (known === null) {
    const made = await agent.call(request, client);
    if (made.result === undefined) return made;
    // Another process may have been quicker with the same key.
    known = await store.bindSession(client.caller, key, { fingerprint: print, result: made.result }, false);
  }
  if (known.fingerprint !== print) {
    return { error: { code: INVALID_PARAMS, message: "The key is in use for a session in another folder" } };
  }
  const sessionId = sessionIdIn(known.result) ?? "";
  const failure = await reopen(agent, client, sessionId, request);
  if (failure === null) return { result: known.result };
  if (await store.hasTurns(client.caller, sessionId)) return failure;
  // Many agents save a session only with its first prompt. One that had none is no loss.
  const made = await agent.call(request, client);
  if (made.result !== undefined) {
    await store.bindSession(client.caller, key, { fingerprint: print, result: made.result }, true);
  }
  return made;
}

/** Gives the error, or null once the session is open. Its replay goes to nobody. */
async function reopen(
  agent: AgentEnd,
  client: ClientEnd,
  sessionId: string,
  created: Envelope,
): Promise<Message | null> {
  if (!agent.find(sessionId)?.opened) {
    if (!agent.takes(sessionId)) return refusalFor("replacing");
    const method = agent.traits.reopenMethod;
    if (method === null)
      return { error: { code: INVALID_REQUEST, message: "The agent cannot open the key's session again" } };
    const { _meta, ...params } = created.params;
    const reply = await agent.call(ownEnvelope(method, { ...params, sessionId }));
    if (!("result" in reply)) return reply;
  }
  const view = agent.session(sessionId);
  if (!(await agent.endOfReplay(view, client))) return STILL_REPLAYING;
  view.client = client;
  return null;
}

/**
 * A request makes its client the one that gets the session's messages. A client that asked for no replay would take
 * the rest of one for an answer, so its request waits. Null if it need not.
 */
export function waitForReplay(
  agent: AgentEnd,
  client: ClientEnd,
  request: Envelope,
): Promise<boolean> | null {
  const view = agent.find(request.sessionId);
  if (view === undefined || !agent.mayBeReplaying(view)) return null;
  const isOwnReplay = view.client === client && !isAttach(request);
  return isOwnReplay ? null : agent.endOfReplay(view, client);
}

/** The ledger's own answer to a load or a resume, or null if it is the agent's to answer. */
export function answerReopen(agent: AgentEnd, client: ClientEnd, request: Envelope): Message | null {
  const view = agent.find(request.sessionId);
  if (view?.opened && isAttach(request)) {
    view.client = client;
    // An agent lists these at each load. Without them, a command that works in silence looks like a failed turn.
    if (view.commandList !== null)
      client.send({ jsonrpc: "2.0", method: "session/update", params: view.commandList });
    return { result: withMeta(view.opened, { attached: true }) };
  }
  // Its replay could not be told from the turn's own output.
  return view?.turn
    ? { error: { code: INVALID_REQUEST, message: "A turn is running in this session" } }
    : null;
}
