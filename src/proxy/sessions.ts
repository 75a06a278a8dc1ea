// Keeps up with the sessions that the editor opens, changes and closes, and brings one back in a new agent.
import { sessionIdIn } from "../acp/extension.js";
import { AgentFault } from "../core/agent-client.js";
import type { Settings } from "../core/model.js";
import { cancel } from "../core/orders.js";
import type { Failure } from "../core/verdicts.js";
import type { Agent } from "../delivery/agent.js";
import type { Context } from "../delivery/context.js";
import { findHome, prepare } from "../delivery/open-session.js";
import { clientOf, type Supervision } from "./agents.js";
import type { Editor, EditorSession } from "./editor.js";
import type { ConfigChoice, EditorMessage } from "./editor-messages.js";
import { SessionLog } from "./session-log.js";
import { SetupRequests } from "./setup-requests.js";

/** The id that agents give to the option which sets the same thing as `session/set_model`. */
const MODEL_OPTION = "model";

export class SessionTracker {
  constructor(
    private readonly context: Context,
    private readonly editor: Editor,
  ) {}

  /** Takes in a request of the editor's that the agent has granted. */
  granted(agent: Agent, request: EditorMessage, result: unknown): void {
    const session = this.editor.session(request.sessionId);
    if (request.type === "open-session") this.opened(agent, request, result);
    if (session === undefined) return;
    if (request.type === "end-session") this.forget(session, agent);
    if (request.type === "set-option") choose(session, request.choice);
    if (request.type === "set-mode") changeSettings(session, (old) => ({ ...old, mode: request.modeId }));
    if (request.type === "set-model") {
      session.setup.remember(request);
      changeSettings(session, (old) => without(old, MODEL_OPTION));
    }
  }

  forget(session: EditorSession, agent: Agent | null): void {
    this.editor.remove(session);
    agent?.sessions.delete(session.id);
    if (agent !== null) clientOf(agent).release(session);
  }

  private opened(agent: Agent, request: EditorMessage<"open-session">, result: unknown): void {
    const isNew = request.method === "session/new" || request.method === "session/fork";
    const id = isNew ? sessionIdIn(result) : request.sessionId;
    if (id === undefined) return;
    const session = this.editor.session(id) ?? this.add(id, request);
    session.params = request.params;
    for (const choice of request.config) choose(session, choice);
    agent.sessions.set(id, { id: session.agentId, restored: true });
    clientOf(agent).adopt(session.agentId, result);
  }

  private add(id: string, { method, sessionId, cwd, params }: EditorMessage<"open-session">): EditorSession {
    const hasHistory = method !== "session/new";
    const forkedFrom = method === "session/fork" ? this.editor.session(sessionId) : undefined;
    const settings = forkedFrom?.log.conversation.session?.settings ?? { config: {} };
    const log = new SessionLog(this.context, { id, cwd, settings, finished: hasHistory });
    const setup = new SetupRequests(forkedFrom?.setup);
    const session = { id, agentId: id, params, log, setup, hasHistory, prompt: null };
    this.editor.add(session);
    return session;
  }
}

export function isOpenIn(agent: Agent, session: EditorSession): boolean {
  return agent.sessions.get(session.id)?.restored === true;
}

/** Brings the session back in the present agent, as for a prompt. Gives why not, if it cannot. */
export async function reopenSession(
  { log }: EditorSession,
  supervision: Supervision,
): Promise<Failure | null> {
  const key = log.add([]);
  log.apply(key, cancel);
  const claimed = log.claim(key);
  try {
    const home = await findHome(claimed, supervision.supervisor);
    if (home === null) return supervision.halt ?? claimed.conversation.pauseReason;
    const session = await prepare(claimed, home, claimed.conversation.session?.cwd ?? "");
    log.changeSession(() => session);
    return null;
  } catch (error) {
    if (error instanceof AgentFault) return error.failure;
    throw error;
  } finally {
    log.finish(key);
  }
}

/** Options are restored in the order in which they were last chosen, since a new model can reset the others. */
function choose(session: EditorSession, { configId, value }: ConfigChoice): void {
  if (configId === MODEL_OPTION) session.setup.forgetModel();
  changeSettings(session, (old) => ({
    ...old,
    config: { ...without(old, configId).config, [configId]: value },
  }));
}

function without(settings: Settings, configId: string): Settings {
  const { [configId]: _, ...config } = settings.config;
  return { ...settings, config };
}

/** Any setting may be the one that makes the agent stop asking. */
function changeSettings({ log }: EditorSession, change: (settings: Settings) => Settings): void {
  log.changeSession((session) => ({ ...session, settings: change(session.settings), modeChanged: true }));
}
