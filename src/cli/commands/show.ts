import type { Command } from "commander";
import { toolCallsIn } from "../../core/journal.js";
import type { Prompt } from "../../core/model.js";
import { accountOf, failureOf, recordOf } from "../../core/record.js";
import type { TranscriptEntry } from "../../core/transcript.js";
import type { Outbox } from "../../delivery/outbox.js";
import { describeApproval } from "../approvals.js";
import { clockTime, explain } from "../explain.js";
import type { GlobalFlags } from "../flags.js";
import { withOutbox } from "../outbox-from-flags.js";
import { describeSpending, printHeadline, printResult, textOf } from "../results.js";
import { indent, oneLine, print, printJson } from "../terminal.js";
import { describeEvent } from "../timeline.js";

interface ShowFlags extends GlobalFlags {
  readonly transcript?: boolean;
}

/** A prompt can be 30 MB. `--format json` has all of it. */
const PROMPT_SHOWN = 2_000;

const HELP = `
Examples:
  acp-retry show ticket-4711
  acp-retry show ticket-4711 --transcript
  acp-retry show ticket-4711 --format json`;

export function addShow(program: Command): void {
  const command = program
    .command("show")
    .description("tell a prompt's attempts, evidence and actions, and what to do next")
    .argument("<key>")
    .option("--transcript", "tell what the agent said and did: messages, tool calls, output and diffs")
    .addHelpText("after", HELP);
  command.action((key: string) => {
    const flags = command.optsWithGlobals<ShowFlags>();
    return withOutbox(flags, "look", "error", (outbox) => show(outbox, key, flags));
  });
}

async function show(outbox: Outbox, key: string, flags: ShowFlags): Promise<void> {
  const { db, format } = flags;
  const view = await outbox.read(key);
  const record = recordOf(view);
  const events = await outbox.timeline(key);
  const content = await outbox.content(key);
  const messages = messagesOf(view.prompt);
  const transcript = flags.transcript ? await outbox.transcript(key) : null;
  if (format === "quiet")
    return transcript === null
      ? printResult(record, format)
      : print(await transcriptAsText(transcript, view.prompt));
  if (format === "json") {
    return printJson({
      ...accountOf(view, content, toolCallsIn(events)),
      detail: failureOf(view)?.detail ?? null,
      ...(messages.length > 0 && { messages }),
      ...(transcript && { transcript }),
      timeline: events.map((event) => ({ at: new Date(event.at).toISOString(), text: describeEvent(event) })),
    });
  }
  printHeadline(record);
  const spending = describeSpending(record.cost === null ? [] : [record.cost], record.usage);
  const facts = [
    record.conversation !== null && `Conversation: ${record.conversation}`,
    record.verdict !== null && `Verdict: ${record.verdict} (${record.reason})`,
    record.stopReason !== null && `Stop reason: ${oneLine(record.stopReason)}`,
    `Attempts: ${record.attempts}`,
    record.cwd !== null && `Folder: ${oneLine(record.cwd)}`,
    record.settledBy !== null && `Settled by: ${record.settledBy}`,
    spending !== "" && `Used: ${spending}`,
    record.stopped !== undefined && `Stopped after the turn's end: ${oneLine(record.stopped.join("; "))}`,
    record.priority !== 0 && `Priority: ${record.priority}`,
    record.runAt !== null && `Not before: ${record.runAt}`,
    record.meta !== null && `Meta: ${shortened(JSON.stringify(record.meta))}`,
  ];
  print(indent(facts.filter(Boolean).join("\n")));
  for (const approval of record.approvals ?? []) print(`\n${describeApproval(approval, db)}`);
  const timeline = events.map((event) => `${dayAndTime(event.at)}  ${describeEvent(event)}`);
  section("Prompt", content === null ? "(pruned)" : shortened(textOf(content)));
  if (transcript === null) section("Answer", record.text?.trimEnd() ?? "");
  else section("Transcript", await transcriptAsText(transcript, view.prompt));
  section("Messages", messages.map(describeMessage).join("\n"));
  section("Timeline", timeline.join("\n"));
  const explanation = await explain(view, outbox, db);
  if (explanation !== null) print(`\n${explanation}`);
}

async function transcriptAsText(entries: readonly TranscriptEntry[], { pruned }: Prompt): Promise<string> {
  if (entries.length === 0) return pruned ? "(pruned)" : "(the agent has said and done nothing that we saw)";
  return (await import("../transcript.js")).describeTranscript(entries);
}

/** An attempt at an A2A agent: the identifiers that it carried, and the `task` that is known to have taken it. */
interface SentMessage {
  readonly attempt: number;
  readonly messageId: string;
  readonly contextId: string;
  readonly taskId: string | null;
  readonly referenceTaskIds: readonly string[];
  readonly task: string | null;
}

function messagesOf({ attempts }: Prompt): SentMessage[] {
  return attempts.flatMap(({ key, sessionId, task }, index) => {
    if (task === undefined) return [];
    const links = { taskId: task.answers?.id ?? null, referenceTaskIds: task.refers, task: task.id };
    return { attempt: index + 1, messageId: key, contextId: sessionId, ...links };
  });
}

function describeMessage({ attempt, task, ...identifiers }: SentMessage): string {
  const rows = Object.entries(identifiers).map(
    ([name, value]) => `  ${name.padEnd(18)}${oneLine([value].flat().join(", ")) || "(none)"}`,
  );
  const taker = task === null ? "" : `, taken by the task ${oneLine(task)}`;
  return [`attempt ${attempt}${taker}`, ...rows].join("\n");
}

function section(title: string, body: string): void {
  if (body !== "") print(`\n${title}\n${indent(body)}`);
}

function shortened(text: string): string {
  return text.length > PROMPT_SHOWN ? `${text.slice(0, PROMPT_SHOWN)}…` : text;
}

function dayAndTime(at: number): string {
  const local = new Date(at - new Date(at).getTimezoneOffset() * 60_000);
  return `${local.toISOString().slice(0, 10)} ${clockTime(at)}`;
}
