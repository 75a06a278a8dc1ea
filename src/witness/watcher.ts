// What the link needs from the part that follows one kind of agent.
import type { Fields } from "../core/fields.js";
import type { Session } from "./calls.js";

/** A command that has reached the stand-in for the agent's shell. */
export interface ShellStart {
  /** Undefined if the agent does not say, or names a session that is not ours. */
  readonly session: Session | undefined;
  readonly cwd: string;
  readonly text: string;
  readonly lifeline: string;
}

/** A `tools/call` that has reached the relay. */
export interface McpStart {
  readonly session: Session;
  readonly server: string;
  readonly tool: string;
  readonly args: unknown;
  readonly lifeline: string;
}

/** The answer that lets a shell or a relay go ahead with no keeper. */
export const UNKEPT = "run\n";

/** Null lets a message pass at once. A promise holds it back, and gives the reason for a refusal if there is one. */
export type Objection = Promise<string | null> | null;

export interface Watcher {
  /** Gives the params of `initialize` as the agent is to get them. */
  initialize?(params: Fields): Fields;
  /** A prompt is about to be written, and `session.turn` is new. `previous` has the calls of the turn before. */
  prompted(session: Session, previous: Session["turn"]): void;
  closed?(session: Session): void;
  modeChanged?(session: Session, mode: string): void;
  /** A `tool_call` or `tool_call_update`, before the client gets it. */
  toolCall(session: Session, update: Fields): void;
  /** A permission request, before the client gets it. */
  permissionAsked(session: Session, toolCall: Fields): Objection;
  /** The client's answer, before the agent gets it: the kind of the option that it chose, if any. */
  permissionAnswered(session: Session, toolCallId: string, kind: string | undefined): Objection;
  /** `fs/write_text_file`. `forward` has the client do it, if it offers to. It throws to refuse. */
  write?(
    session: Session,
    path: string,
    content: string,
    forward: (() => Promise<void>) | null,
  ): Promise<void>;
  /** Gives what the hook prints. */
  hook?(event: string): Promise<string>;
  shell(start: ShellStart): Promise<string>;
  mcp(start: McpStart): Promise<string>;
}

/** Only these kinds of tool call are sure to change nothing. */
export function isHarmless(kind: unknown): boolean {
  return kind === "read" || kind === "search";
}
