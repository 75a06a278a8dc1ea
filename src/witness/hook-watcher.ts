// Follows an agent that has hooks. Its hook before each tool call is the action request.

import { realpathSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Environment, Hooks, Report, SessionEvent, ToolUse } from "../agents/profile.js";
import { textOf } from "../agents/tool-uses.js";
import { attempt } from "../base/attempt.js";
import { MODEL_RETRY } from "../core/actions.js";
import { canonicalJson } from "../core/canonical-json.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Call, Calls, Client, Session, Turn } from "./calls.js";
import type { Sessions } from "./sessions.js";
import { OUTPUT_BYTES } from "./spool.js";
import { isHarmless, type McpStart, type ShellStart, UNKEPT, type Watcher } from "./watcher.js";

/** The pauses before each look at the agent's log. */
const LOOK_UP_MS = [20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000];

/** What each side has shown of a tool call. One that ends over ACP with no hook shows that the hooks are off. */
interface Sighting {
  hooked: boolean;
  needsHook: boolean | null;
  output: string;
}

export class HookWatcher implements Watcher {
  readonly #sightings = new WeakMap<Turn, Map<string, Sighting>>();
  /** The commands from earlier turns that the model may still type into. */
  readonly #earlier = new WeakMap<Session, Call[]>();

  /** The ids of the sessions whose hooks have shown themselves since their settings last changed. */
  readonly #hooked = new Set<string>();
  /** The sessions whose commands are known to pass our shell. */
  readonly #shelled = new WeakSet<Session>();

  constructor(
    private readonly hooks: Hooks,
    private readonly sessions: Sessions,
    private readonly calls: Calls,
    private readonly client: Client,
    private readonly env: Environment,
  ) {}

  prompted(session: Session, previous: Turn): void {
    this.calls.vouch(session, this.#hooked.delete(session.id) && !this.hooks.typesUnseen);
    if (this.hooks.provesShell === "by-probe") this.#shelled.delete(session);
    if (!this.hooks.typesUnseen) return;
    const open = [...(this.#earlier.get(session) ?? []), ...previous.calls.values()].filter(
      (call) => call.use.command !== undefined && call.record.keeper === undefined && !call.reported,
    );
    this.#earlier.set(session, open);
    if (open[0] === undefined) return;
    const reason = `"${open[0].use.title}" was still open from an earlier turn, and no hook shows what is typed into it`;
    void this.calls.trust(session, false, reason);
  }

  /** Its settings may change unseen before it is loaded again. */
  closed({ id }: Session): void {
    this.#hooked.delete(id);
  }

  async hook(text: string): Promise<string> {
    const event = attempt(() => this.hooks.read(JSON.parse(text)));
    if (event === undefined) return this.hooks.refusal("Not run: acp-retry could not read this tool call.");
    if (event === null) return "";
    if (event.type === "unknown-command") {
      for (const session of this.sessions.unfinished()) this.#ungateCommands(session);
      return "";
    }
    // It comes before the agent has told the client the session's id.
    if (event.type === "opened") this.#hooked.add(event.sessionId);
    const session = this.sessions.find(event.sessionId);
    if (session !== undefined) return this.#take(session, event);
    // It may be an agent that a command has started, or a sub-agent that we cannot place.
    if (event.type !== "before" || event.use === null) return "";
    const reason = `"${event.use.title}" ran in a session that is not ours`;
    const refusal = await this.calls.releaseUnrecorded(this.sessions.unfinished(), reason);
    return refusal === null ? "" : this.hooks.refusal(refusal);
  }

  async #take(session: Session, event: SessionEvent): Promise<string> {
    switch (event.type) {
      case "opened":
        return "";
      case "probed":
        this.#shelled.add(session);
        return "";
      case "reconfigured":
        this.#hooked.delete(session.id);
        this.#shelled.delete(session);
        this.calls.vouch(session, false);
        return "";
      case "prompt":
        this.#hooked.add(session.id);
        if (event.subAgent !== undefined) this.sessions.addChild(event.subAgent, session);
        await this.calls.trust(session, true);
        return "";
      case "retry":
        this.client.notify(MODEL_RETRY, { sessionId: session.id, at: event.at, message: event.message });
        return "";
      case "after": {
        const call = session.turn.calls.get(event.toolCallId);
        if (call !== undefined) this.#report(call, event.report);
        return "";
      }
      case "ended": {
        const call = session.turn.calls.get(event.toolCallId);
        if (call === undefined) return "";
        call.reported = true;
        void this.#lookUp(call, event.lookUp);
        return "";
      }
      case "before": {
        this.#hooked.add(session.id);
        this.#sighting(session, event.toolCallId).hooked = true;
        if (event.use === null) this.calls.cover(session, event.toolCallId);
        if (event.use === null) return "";
        const call = this.calls.begin(session, event.toolCallId, this.#placed(session, event.use));
        const refusal = await this.calls.release(call, { gated: this.#mustPassShell(session, event.use) });
        if (refusal === null && event.lookUp) void this.#lookUp(call, event.lookUp);
        return refusal === null ? "" : this.hooks.refusal(refusal);
      }
    }
  }

  /** A shell that has left its first folder was moved by the model, which therefore knows where it is. */
  #placed({ cwd }: Session, use: ToolUse): ToolUse {
    if (!this.hooks.keepsFolder || use.command === undefined) return use;
    return {
      ...use,
      cwdIsImplied: [cwd, attempt(() => realpathSync(cwd))].includes(String(fieldsOf(use.input).cwd)),
    };
  }

  /** The agent's own check comes after the hook, and can take seconds. A crash then would leave the call in doubt. */
  #mustPassShell(session: Session, { byShell }: ToolUse): boolean {
    if (!byShell || !this.#shelled.has(session)) return false;
    return attempt(() => this.hooks.maySandbox?.(session.cwd, this.env) ?? false) === false;
  }

  /** A command is about to run that may be any of those that are waiting. */
  #ungateCommands(session: Session): void {
    for (const call of this.calls.unstarted(session)) if (call.use.byShell) this.calls.ungate(call);
  }

  #report(call: Call, report: Report): void {
    if (call.record.gated && !call.reported) {
      // It never reached our shell. So the agent's own rules have denied it, or it ran in a way that we did not expect.
      if (report.failed && report.exitCode === undefined) this.calls.withdraw(call);
      else {
        this.#shelled.delete(call.session);
        this.calls.ungate(call);
      }
    }
    this.calls.report(call, report);
  }

  async #lookUp(call: Call, lookUp: () => Report | null): Promise<void> {
    for (const ms of LOOK_UP_MS) {
      await sleep(ms, undefined, { ref: false });
      if (!this.client.agentIsWell || call.record.outcome !== undefined || call.record.keeper !== undefined)
        return;
      const report = attempt(lookUp);
      if (report) return this.calls.report(call, report);
    }
  }

  toolCall(session: Session, update: Fields): void {
    const id = String(update.toolCallId);
    const sighting = this.#sighting(session, id);
    if (sighting.needsHook === null) this.#announced(session, sighting, update);
    sighting.output = (sighting.output + (this.hooks.outputIn?.(update) ?? "")).slice(-OUTPUT_BYTES);
    if (update.status !== "completed" && update.status !== "failed") return;
    if (update.status === "completed") this.#expectHook(session, sighting, update);
    const earlier = this.#earlier.get(session)?.find(({ record }) => record.toolCallId === id);
    const call = session.turn.calls.get(id) ?? earlier;
    const report = this.hooks.reportIn(update);
    if (call === undefined) return;
    if (report !== null) this.calls.report(call, { ...report, output: report.output || sighting.output });
    // No hook follows a call that the agent's own rules deny, or that fails before it starts.
    else if (update.status === "failed") this.#report(call, { failed: true, output: textOf(update.content) });
    else call.reported ||= call.record.keeper !== undefined;
  }

  #announced(session: Session, sighting: Sighting, update: Fields): void {
    const isPassive = this.hooks.isPassive(update);
    sighting.needsHook = !isPassive && !isHarmless(update.kind);
    if (isHarmless(update.kind) || sighting.hooked) return;
    if (session.turn.live === null && !isPassive) void this.calls.trust(session, false, this.hooks.whyOff);
    else if (isPassive || (this.hooks.announcesFirst && this.#hooked.has(session.id)))
      this.calls.cover(session, String(update.toolCallId));
  }

  #expectHook(session: Session, { hooked, needsHook }: Sighting, { title, toolCallId }: Fields): void {
    if (needsHook && !hooked)
      void this.calls.trust(session, false, `no hook reported "${title ?? toolCallId}"`);
  }

  permissionAsked(session: Session, toolCall: Fields): null {
    // Other agents also ask under ids of their own, which name no tool call.
    if (this.hooks.announcesFirst)
      this.#expectHook(session, this.#sighting(session, String(toolCall.toolCallId)), toolCall);
    return null;
  }

  /** The client knows that what it denied did not run, and the agent's "failed" must not replace that. */
  permissionAnswered(session: Session, toolCallId: string, kind: string | undefined): null {
    const call = session.turn.calls.get(toolCallId);
    if (call === undefined || kind?.startsWith("allow") || call.record.keeper !== undefined) return null;
    call.reported = true;
    call.record.gated = true;
    return null;
  }

  async shell({ session, text, lifeline }: ShellStart): Promise<string> {
    if (session === undefined) return UNKEPT;
    const waiting = this.calls.unstarted(session).filter(({ use }) => use.command !== undefined);
    const matches = waiting.filter(({ use }) => this.hooks.runs(text, use.command ?? ""));
    const call = soleAmong(matches);
    if (this.hooks.provesShell === "by-use") this.#shelled.add(session);
    if (call !== undefined) return this.calls.keep(call, "shell", lifeline);
    this.#ungateCommands(session);
    // With a command waiting, a hook of the user's may have rewritten it. The agent's own report then counts.
    if (waiting.length > 0 || !this.hooks.announcesFirst) return UNKEPT;
    const refusal = await this.calls.releaseUnrecorded([session], "a command ran that no hook had reported");
    return refusal === null ? UNKEPT : `refuse\n${refusal}`;
  }

  async mcp({ session, tool, args, lifeline }: McpStart): Promise<string> {
    // Each agent joins the names of server and tool in its own way, and replaces some characters.
    const plain = (name: string): string => name.replace(/[^a-z\d]/gi, "");
    const matches = this.calls
      .unstarted(session)
      .filter(({ use: { mcp } }) => mcp && plain(mcp.tool).endsWith(plain(tool)))
      .filter(({ use: { mcp } }) => canonicalJson(mcp?.args) === canonicalJson(args));
    const call = soleAmong(matches);
    return call === undefined ? UNKEPT : this.calls.keep(call, "mcp", lifeline);
  }

  #sighting({ turn }: Session, toolCallId: string): Sighting {
    const sightings = this.#sightings.get(turn) ?? new Map<string, Sighting>();
    const sighting = sightings.get(toolCallId) ?? { hooked: false, needsHook: null, output: "" };
    this.#sightings.set(turn, sightings.set(toolCallId, sighting));
    return sighting;
  }
}

/** The first, if they are all the same action. Otherwise a result could be given to the wrong one. */
function soleAmong(matches: readonly Call[]): Call | undefined {
  return new Set(matches.map(({ use }) => canonicalJson(use.input))).size === 1 ? matches[0] : undefined;
}
