// `show --transcript`: what the agent said and did, as text.
import { structuredPatch } from "diff";
import type { Diff, TranscriptEntry } from "../core/transcript.js";
import { clockTime } from "./explain.js";
import { indent, oneLine } from "./terminal.js";

export function describeTranscript(entries: readonly TranscriptEntry[]): string {
  const hasSeveralAttempts = entries.some(({ attempt }) => attempt > 1);
  const paragraphs = entries.flatMap((entry, index) => {
    const isFirst = hasSeveralAttempts && entry.attempt !== entries[index - 1]?.attempt;
    const [heading, ...details] = linesOf(entry);
    const paragraph = [
      `${clockTime(Date.parse(entry.at))}  ${heading}`,
      ...details.map((each) => indent(each)),
    ];
    return [...(isFirst ? [`Attempt ${entry.attempt}`] : []), paragraph.join("\n")];
  });
  return paragraphs.join("\n\n");
}

function linesOf(entry: TranscriptEntry): string[] {
  if (entry.type === "message") return ["the agent said", entry.text];
  if (entry.type === "cut") return ["the transcript is full, and lacks this attempt's later tool calls"];
  const { kind, title, status, input, output, exitCode, diffs = [] } = entry;
  const result = status === "in_progress" || status === "pending" ? "no result seen" : status;
  return [
    `${oneLine(kind)}: ${oneLine(title)} (${result}${exitCode === undefined ? "" : `, exit code ${exitCode}`})`,
    ...(input === undefined ? [] : [`input: ${input}`]),
    ...(output?.trim() ? [`output:\n${indent(output.trimEnd())}`] : []),
    ...diffs.map(describeDiff),
  ];
}

function describeDiff({ path, oldText, newText, patch }: Diff): string {
  const hunks = newText === undefined ? [] : structuredPatch(path, path, oldText ?? "", newText).hunks;
  // An agent may give only a part of the file, so line numbers would mislead.
  const changes = hunks.map(({ lines }) => lines.filter((line) => !line.startsWith("\\")).join("\n"));
  const body = patch?.trimEnd() ?? changes.join("\n…\n");
  return [`${oldText === null ? "new file" : "diff"}: ${oneLine(path)}`, indent(body)].join("\n").trimEnd();
}
