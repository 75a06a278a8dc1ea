// Reads what a transcript keeps of a tool call: its input, its output and its diffs.
import { StringDecoder } from "node:string_decoder";
import { exitCodeIn } from "../agents/signals.js";
import type { TurnEvent } from "../core/agent-client.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Diff } from "../core/transcript.js";

type Details = Extract<TurnEvent, { type: "details" }>;

/** Where agents put the next piece of a command's output, in a call's `_meta`. */
const STREAMS = ["terminal_output", "terminal_output_delta", "mcp_output_delta"];

/** From a tool call, an update of one, or a request about one. */
export function detailsOf(id: string, call: Fields): Details {
  const items = itemsIn(call);
  const texts = items.flatMap(({ content }) => textIn(fieldsOf(content).text) ?? []);
  const shown = texts.length > 0 ? texts.join("\n") : undefined;
  const diffs = items.filter(({ type }) => type === "diff").map(diffOf);
  const isChunk = call.sessionUpdate === "tool_call_content_chunk";
  const streamed = STREAMS.map((name) => textIn(fieldsOf(fieldsOf(call._meta)[name]).data) ?? "").join("");
  // Until a call runs, its content describes it.
  const hasRun = call.sessionUpdate !== undefined && (call.status ?? "in_progress") !== "pending";
  return {
    type: "details",
    id,
    input: asText(call.rawInput),
    output: isChunk || !hasRun ? undefined : (shown ?? outputIn(call.rawOutput)),
    moreOutput: (isChunk ? shown : streamed) || undefined,
    exitCode: exitCodeIn(call),
    diffs: diffs.length > 0 ? diffs : undefined,
    addsDiffs: isChunk,
  };
}

/** On v2 a command's output comes apart from its call, under the id of a terminal that the call shows. */
export class ShownTerminals {
  private readonly shown = new Map<unknown, { readonly id: string; readonly decoder: StringDecoder }>();

  note(id: string, call: Fields): void {
    for (const { type, terminalId } of itemsIn(call))
      if (type === "terminal" && !this.shown.has(terminalId))
        this.shown.set(terminalId, { id, decoder: new StringDecoder() });
  }

  detailsOf({ terminalId, data, output, exitStatus }: Fields): Details | null {
    const terminal = this.shown.get(terminalId);
    if (terminal === undefined) return null;
    const whole = textIn(fieldsOf(output).data);
    const { exitCode } = fieldsOf(exitStatus);
    return {
      type: "details",
      id: terminal.id,
      output: whole && Buffer.from(whole, "base64").toString(),
      moreOutput: typeof data === "string" ? terminal.decoder.write(Buffer.from(data, "base64")) : undefined,
      exitCode: typeof exitCode === "number" ? exitCode : undefined,
    };
  }
}

function itemsIn({ content }: Fields): Fields[] {
  return [content ?? []].flat().map(fieldsOf);
}

function diffOf({ path, oldText, newText, changes, patch }: Fields): Diff {
  if (typeof newText === "string")
    return { path: textIn(path) ?? "", oldText: textIn(oldText) ?? null, newText };
  const paths = [changes ?? []].flat().flatMap((change) => textIn(fieldsOf(change).path) ?? []);
  const text = textIn(fieldsOf(patch).text);
  return { path: paths.join(", "), ...(text !== undefined && { patch: text }) };
}

function outputIn(rawOutput: unknown): string | undefined {
  const { exit_code: _, exitCode: __, ...rest } = fieldsOf(rawOutput);
  if (fieldsOf(rawOutput) !== rawOutput) return asText(rawOutput);
  return textIn(rest.output) ?? textIn(rest.formatted_output) ?? asText(rest);
}

function asText(value: unknown): string | undefined {
  const text = typeof value === "string" ? value : JSON.stringify(value ?? {});
  return text === "{}" || text === "" ? undefined : text;
}

function textIn(value: unknown): string | undefined {
  return typeof value === "string" ? value : undefined;
}
