// Follows Gemini, which has no hooks under ACP. Three things stand in for them: its shell is ours, we do its file
// writes, and the MCP servers that the client gives it run behind the relay. Whatever else it does, it announces
// and asks permission for, and the client judges that as it does for any agent.

import { homedir } from "node:os";
import { join } from "node:path";
import {
  announcedCommand,
  commandIn,
  type Freedoms,
  isPassive,
  startsOwnSubAgent,
} from "../agents/gemini.js";
import { commandUse, listOf, otherUse } from "../agents/tool-uses.js";
import { attempt } from "../base/attempt.js";
import { isInside } from "../base/is-inside.js";
import { messageOf } from "../core/errors.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Call, Calls, Session, Turn } from "./calls.js";
import { changeOf, realPathInside, replaceFile } from "./file-writes.js";
import type { Sessions } from "./sessions.js";
import { readIfThere } from "./spool.js";
import { type McpStart, type Objection, type ShellStart, UNKEPT, type Watcher } from "./watcher.js";

const ASKING_MODES = ["default", "plan"];
const ANYTHING: Freedoms = { actsUnasked: true, hasOwnTools: true };

export class GeminiWatcher implements Watcher {
  readonly #freedoms = new WeakMap<Session, Freedoms>();
  readonly #modes = new WeakMap<Session, string>();
  /** The call that each turn is in. Gemini makes one at a time. */
  readonly #current = new WeakMap<Turn, Fields>();
  /** A command has come through our shell, so no wrapper or sandbox stands in the way. */
  #shellIsOurs = false;

  constructor(
    private readonly freedomsIn: (cwd: string) => Freedoms,
    private readonly sessions: Sessions,
    private readonly calls: Calls,
  ) {}

  initialize(params: Fields): Fields {
    const capabilities = fieldsOf(params.clientCapabilities);
    const fs = { readTextFile: false, ...fieldsOf(capabilities.fs), writeTextFile: true };
    return { ...params, clientCapabilities: { ...capabilities, fs } };
  }

  prompted(session: Session): void {
    this.#judge(session);
  }

  modeChanged(session: Session, mode: string): void {
    this.#modes.set(session, mode);
    // Gemini reads its settings when it opens a session, so that is when we do.
    this.#freedomsOf(session);
    this.#judge(session);
  }

  #freedomsOf(session: Session): Freedoms {
    const freedoms = this.#freedoms.get(session) ?? attempt(() => this.freedomsIn(session.cwd)) ?? ANYTHING;
    this.#freedoms.set(session, freedoms);
    return freedoms;
  }

  #noteUnasked(session: Session): void {
    this.#freedoms.set(session, { ...this.#freedomsOf(session), actsUnasked: true });
    this.#judge(session);
  }

  /** A turn is witnessed if each effect waits either for a permission or for one of our stand-ins. */
  #judge(session: Session): void {
    const { turn } = session;
    if (turn.state !== "open") return;
    const { actsUnasked, hasOwnTools } = this.#freedomsOf(session);
    const mode = this.#modes.get(session) ?? "";
    const asks = !actsUnasked && (ASKING_MODES.includes(mode) || (mode === "autoEdit" && !hasOwnTools));
    if (asks || (this.#shellIsOurs && !hasOwnTools)) void this.calls.trust(session, true);
    else if (hasOwnTools)
      void this.calls.trust(session, false, "Gemini has tools of its own that it may run without asking");
    // Otherwise the first command that reaches our shell is the proof.
    else if (turn.live) void this.calls.trust(session, false, "Gemini may run commands without asking");
  }

  toolCall(session: Session, update: Fields): void {
    if (update.sessionUpdate === "tool_call") this.#announced(session, update);
    else if (update.status === "completed" || update.status === "failed") this.#ended(session, update);
  }

  #announced(session: Session, update: Fields): void {
    const id = String(update.toolCallId);
    this.#current.set(session.turn, update);
    if (update.kind === "execute") {
      const call = this.calls.begin(session, id, announcedCommand(update, session.cwd));
      if (update.status !== "pending" && !this.#shellIsOurs) this.calls.ungate(call);
      return;
    }
    if (!this.#actsThroughUs(session, update)) return;
    // Asked now, a refusal can answer the permission request, which is the only way to the model.
    const { path, newText } = fieldsOf(listOf(update.content).find((each) => fieldsOf(each).type === "diff"));
    const edit = typeof newText === "string" ? attempt(() => changeOf(String(path), newText)) : undefined;
    if (edit === undefined) this.calls.cover(session, id);
    else this.calls.begin(session, id, edit);
  }

  #ended(session: Session, update: Fields): void {
    const id = String(update.toolCallId);
    // Gemini announces each call before it runs it, so this one was denied by its policy, or was not valid.
    if (this.#current.get(session.turn)?.toolCallId !== id && update.status === "failed")
      this.calls.cover(session, id);
    this.#current.delete(session.turn);
    const call = session.turn.calls.get(id);
    if (call === undefined || call.reported) return;
    if (call.record.gated) this.calls.withdraw(call);
    // Gemini calls a command completed whatever its exit code, so its own word is no result.
    else if (call.record.keeper === undefined)
      void this.calls.trust(session, false, `"${call.use.title}" did not run through our shell`);
    call.reported = true;
    this.calls.catchUp(session.turn);
  }

  #actsThroughUs(session: Session, update: Fields): boolean {
    if (isPassive(update) || this.#writesThroughUs(session, update)) return true;
    const { hasOwnTools } = this.#freedomsOf(session);
    const isRelayed = (server: string): boolean => String(update.toolCallId).startsWith(`mcp_${server}_`);
    return startsOwnSubAgent(update) || (!hasOwnTools && [...session.relayed].some(isRelayed));
  }

  /** It writes to its own folder, and outside the project, without us. */
  #writesThroughUs({ cwd }: Session, { kind, locations }: Fields): boolean {
    const paths = listOf(locations).map((location) => String(fieldsOf(location).path));
    const isOurs = (path: string): boolean =>
      isInside(path, cwd) && !isInside(path, join(homedir(), ".gemini"));
    return kind === "edit" && paths.length > 0 && paths.every(isOurs);
  }

  permissionAsked(session: Session, toolCall: Fields): Objection {
    const id = String(toolCall.toolCallId);
    const server = fieldsOf(fieldsOf(fieldsOf(toolCall._meta)["gemini-cli"]).mcp).server_name;
    if (session.relayed.has(String(server))) this.calls.cover(session, id);
    return session.turn.calls.get(id)?.answer.then((answer) => (answer.run ? null : answer.message)) ?? null;
  }

  /** Until our shell is known to be in place, the grant is the last that we may hear before the command starts. */
  permissionAnswered(session: Session, toolCallId: string, kind: string | undefined): Objection {
    if (kind === "allow_always") this.#noteUnasked(session);
    const call = session.turn.calls.get(toolCallId);
    if (call?.use.command === undefined || this.#shellIsOurs || !kind?.startsWith("allow")) return null;
    return this.calls.release(call);
  }

  async shell({ cwd, text, lifeline }: ShellStart): Promise<string> {
    const command = commandIn(text);
    const open = this.sessions.open();
    this.#shellIsOurs = true;
    for (const session of open) this.#judge(session);
    // The shell does not know its session. Gemini takes a `bash -c` off the model's command.
    const waiting = open.flatMap((session) => this.calls.unstarted(session)).filter(({ use }) => use.command);
    const isIn = (folder: unknown): boolean =>
      attempt(() => realPathInside(cwd, String(folder))) !== undefined;
    const announced = waiting.filter(
      ({ use }) => use.command?.includes(command) && isIn(fieldsOf(use.input).cwd),
    );
    const delegating = open.filter(({ turn }) => this.#current.get(turn)?.kind === "think");
    const [first] = announced;
    if (first !== undefined && announced.length + delegating.length === 1)
      return this.calls.keep(first, "shell", lifeline);
    const refusal = await this.#refusalOf(command, announced);
    if (refusal !== null) return `refuse\n${refusal}`;
    const [parent] = delegating;
    if (parent !== undefined && waiting.length + delegating.length === 1)
      return this.calls.keep(this.calls.begin(parent, null, commandUse(command, cwd)), "shell", lifeline);
    return this.#unplaced(announced.length > 0 ? announced : waiting);
  }

  /**
   * A command that no open turn has announced may be that of a turn which was cancelled, or has failed, since it
   * announced it. It must not run as nobody's: the client may have refused it, as a repeat.
   */
  async #refusalOf(command: string, announced: readonly Call[]): Promise<string | null> {
    if (announced.length > 0) return null;
    const strays = this.sessions
      .all()
      .filter(({ turn }) => turn.state === "cancelled" || turn.state === "failed")
      .flatMap((session) => this.calls.unstarted(session))
      .filter(({ use }) => use.command?.includes(command));
    for (const call of strays) this.calls.withdraw(call);
    if (strays.length > 0) return "Not run: its turn has ended.";
    const calls = this.sessions.open().flatMap(({ turn }) => [...turn.calls.values()]);
    const answers = await Promise.all(
      calls.flatMap(({ use, answer }) => (use.command?.includes(command) ? answer : [])),
    );
    return answers.flatMap((answer) => (answer.run ? [] : answer.message))[0] ?? null;
  }

  /** The command may be any of these calls, so it runs only if all of them may. */
  async #unplaced(candidates: readonly Call[]): Promise<string> {
    const reason = "a command could not be told from those of other conversations";
    const objection = await this.calls.releaseUnrecorded(this.sessions.unfinished(), reason);
    if (objection !== null) return `refuse\n${objection}`;
    const refusals = await Promise.all(candidates.map((call) => this.calls.release(call)));
    const refusal = refusals.find((each) => each !== null);
    return refusal === undefined ? UNKEPT : `refuse\n${refusal}`;
  }

  async mcp({ session, server, tool, args, lifeline }: McpStart): Promise<string> {
    const call = this.calls.begin(
      session,
      this.#currentId(session, "other"),
      otherUse(`${server}/${tool}`, args),
    );
    return this.calls.keep(call, "mcp", lifeline);
  }

  async write(
    session: Session,
    path: string,
    content: string,
    forward: (() => Promise<void>) | null,
  ): Promise<void> {
    const real = forward === null ? realPathInside(path, session.cwd) : path;
    const id = this.#currentId(session, "edit");
    const announced = session.turn.calls.get(id ?? "");
    const [edit] = announced?.record.gated ? (announced.use.edits ?? []) : [];
    const isAnnounced = announced !== undefined && edit?.path === path && edit.apply("") === content;
    if (edit !== undefined && announced !== undefined && !isAnnounced) this.calls.withdraw(announced);
    const call = isAnnounced ? announced : this.calls.begin(session, id, changeOf(path, content));
    const refusal = await this.calls.release(call);
    if (refusal !== null) throw new Error(refusal);
    // A file that a follow-up writes again looks like a new edit. As new work, it would release the guarded calls.
    const changesNothing = attempt(() => readIfThere(real)) === content;
    try {
      await (forward === null ? replaceFile(real, content) : forward());
    } catch (error) {
      this.calls.report(call, { failed: true, output: messageOf(error) });
      throw error;
    }
    if (changesNothing) this.calls.withdraw(call);
    else this.calls.report(call, { failed: false, output: "" });
  }

  /** Null for a sub-agent's call, which ACP does not show. */
  #currentId({ turn }: Session, kind: string): string | null {
    const current = this.#current.get(turn);
    return current?.kind === kind ? String(current.toolCallId) : null;
  }
}
