import { fieldsOf, metaIn, newSessionMeta, reopenMeta, sessionIdIn, withMeta } from "../acp/extension.js";
import { sleep, systemClock } from "../base/clock.js";
import { fingerprint } from "../base/fingerprint.js";
import type { Message } from "../rpc/link.js";
import { INVALID_PARAMS, INVALID_REQUEST } from "../rpc/peer.js";
import type { LedgerStore } from "../store/ledger-store.js";
import { type AgentEnd, mayBeReplaying, type SessionView } from "./agent-end.js";
import type { ClientEnd } from "./client-end.js";

/** A keyed `session/new`. A repeat gives the same session, open in this agent. */
export async function newSession(
  store: LedgerStore,
  agent: AgentEnd,
  client: ClientEnd,
  request: Message,
): Promise<Message> {
  const { key } = newSessionMeta.parse(metaIn(request.params));
  const print = fingerprint(fieldsOf(request.params).cwd ?? null);
  let known = await store.session(client.caller, key);
  if (known === null) {
    const made = await create(agent, client, request);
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
  const made = await create(agent, client, request);
  if (made.result !== undefined) {
    await store.bindSession(client.caller, key, { fingerprint: print, result: made.result }, true);
  }
  return made;
}

function create(agent: AgentEnd, client: ClientEnd, request: Message): Promise<Message> {
  return agent.call(request, client, (reply) => agent.learn(request, reply, client));
}

/** Gives the error, or null once the session is open. Its replay goes to nobody. */
async function reopen(
  agent: AgentEnd,
  client: ClientEnd,
  sessionId: string,
  created: Message,
): Promise<Message | null> {
  const view = agent.session(sessionId);
  if (view.opened === null) {
    const { _meta, ...params } = fieldsOf(created.params);
    const request = { method: agent.reopenMethod, params: { ...params, sessionId } };
    view.client = null;
    const reply =
      request.method === null
        ? { error: { code: INVALID_REQUEST, message: "The agent cannot open the key's session again" } }
        : await agent.call(request);
    agent.learn(request, reply, null);
    if (!("result" in reply)) return reply;
  }
  await endOfReplay(view, client);
  view.client = client;
  return null;
}

/** A client that is told of no replay would take the rest of one for the answer to its next prompt. */
async function endOfReplay(view: SessionView, client: ClientEnd): Promise<void> {
  while (client.open && mayBeReplaying(view)) await sleep(systemClock, view.replaysUntil - performance.now());
}

/** What an attach has to wait for, if anything. */
export function delayOfReopen(agent: AgentEnd, client: ClientEnd, params: unknown): Promise<void> | null {
  const view = agent.find(params);
  const isHeldUp = view && mayBeReplaying(view) && reopenMeta.safeParse(metaIn(params)).success;
  return isHeldUp ? endOfReplay(view, client) : null;
}

/** The ledger's own answer to a load or a resume, or null if it is the agent's to answer. */
export function answerReopen(agent: AgentEnd, client: ClientEnd, params: unknown): Message | null {
  const view = agent.find(params);
  if (view?.opened && reopenMeta.safeParse(metaIn(params)).success) {
    view.client = client;
    return { result: withMeta(view.opened, { attached: true }) };
  }
  // Its replay could not be told from the turn's own output.
  return view?.turn
    ? { error: { code: INVALID_REQUEST, message: "A turn is running in this session" } }
    : null;
}
