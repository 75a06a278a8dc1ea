import { AgentFault } from "../core/agent-client.js";
import type { EditorMessage } from "./editor-messages.js";

const LOGIN = "the login";
const GATEWAY = "the gateway";
const MODEL = "the model";

/**
 * The editor's requests that set something which an agent keeps only in memory: the login and the providers of a
 * connection, or the model of a session. They are sent again, in their order, to each new agent.
 */
export class SetupRequests {
  /** By the name of what each one sets. */
  private readonly requests: Map<string, EditorMessage>;
  private wasRefused = false;

  constructor(inherited?: SetupRequests) {
    this.requests = new Map(inherited?.requests);
  }

  /** Takes in a request that the agent has granted. */
  remember(request: EditorMessage): void {
    // The providers stay. The protocol does not say that a logout ends them, and a guess could bypass a gateway.
    if (request.type === "logout") for (const name of [LOGIN, GATEWAY]) this.requests.delete(name);
    const name = nameOf(request);
    if (name === null) return;
    this.requests.delete(name);
    this.requests.set(name, request);
  }

  forgetModel(): void {
    this.requests.delete(MODEL);
  }

  /** While a request is being refused nothing reaches the agent, so the editor's correction is taken on trust. */
  correct(request: EditorMessage): void {
    if (!this.wasRefused) return;
    const name = nameOf(request);
    if (name === null) this.remember(request);
    else this.requests.set(name, request);
  }

  /** Throws if one fails, since a prompt would then go to a provider or a model that the user did not choose. */
  async repeat(call: (request: EditorMessage) => Promise<unknown>): Promise<void> {
    this.wasRefused = false;
    for (const [name, request] of [...this.requests]) {
      try {
        await call(request);
      } catch (error) {
        if (!(error instanceof AgentFault)) throw error;
        // The agent will ask for a login again, and the editor is there to give one.
        if (name === LOGIN) continue;
        const { cause, detail } = error.failure;
        if (cause !== "agent-error" && cause !== "auth-required") throw error;
        this.wasRefused = true;
        const advice = "Nothing is sent without it. Try again, or choose it anew";
        throw new AgentFault(
          { cause: "start-failed", detail: `${name} could not be restored: ${detail}. ${advice}` },
          true,
        );
      }
    }
  }
}

/** Whether the request decides where prompts are sent. */
export function setsRoute(request: EditorMessage): boolean {
  return request.type === "set-provider" || (request.type === "login" && request.isGateway);
}

function nameOf(request: EditorMessage): string | null {
  if (request.type === "set-provider") return `the provider ${request.providerId}`;
  if (request.type === "login") return request.isGateway ? GATEWAY : LOGIN;
  return request.type === "set-model" ? MODEL : null;
}
