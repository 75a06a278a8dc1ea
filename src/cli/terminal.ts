// All that the command prints goes through here, so that an agent's text cannot drive the terminal.

import { fstatSync, writeFileSync } from "node:fs";
import type { Option } from "commander";
import picocolors from "picocolors";
import { harmless, oneLine } from "../core/harmless.js";
import { hidePasswords } from "../store/postgres/address.js";

export type Colors = ReturnType<typeof picocolors.createColors>;

export { harmless, oneLine };

export function colorsFor(stream: NodeJS.WriteStream): Colors {
  return picocolors.createColors(stream.isTTY === true && stream.hasColors());
}

const STDOUT = 1;
// After a plain stat of a pipe, Node resolves no symlink in its next import, which breaks an install by pnpm.
const stdoutIsFile = fstatSync(STDOUT, { bigint: true }).isFile();

/** Past this many characters, output does not wait for the end of its tick. */
const LONGEST_BATCH = 64 * 1024;
let unwritten = "";

/** Off a terminal, the lines of one tick share a write. A failure is an `error` event of `process.stdout`. */
export function writeStdout(text: string): void {
  if (unwritten === "") process.nextTick(flushStdout);
  unwritten += text;
  if (process.stdout.isTTY || unwritten.length > LONGEST_BATCH) flushStdout();
}

function flushStdout(): void {
  const text = unwritten;
  if (text === "") return;
  unwritten = "";
  try {
    // Node's own stream ignores a short write to a file, which is how a disk that fills up cuts the last line.
    if (stdoutIsFile) writeFileSync(STDOUT, text);
    else process.stdout.write(text);
  } catch (error) {
    process.stdout.emit("error", error);
  }
}

/** `paint` adds our own colours, after the text is made harmless. */
export function print(text: string, paint: (text: string) => string = String): void {
  writeStdout(`${paint(harmless(text))}\n`);
}

export function log(text: string, paint: (text: string) => string = String): void {
  // Both may lead to one file.
  flushStdout();
  process.stderr.write(`${paint(harmless(text))}\n`);
}

/** The running command's flags, by the names of the library's options. A stored failure can name the first two. */
const flagsByOption = new Map<string, string | undefined>([
  ["auth", "--auth"],
  ["protocol", "--protocol"],
]);

export function learnFlags(options: readonly Option[]): void {
  for (const option of options) flagsByOption.set(option.attributeName(), option.long);
}

/** The library's messages name its options, as in "the option dryRun". A user of the command types flags. */
export function withFlags(message: string): string {
  return message.replace(/\bthe option (\w+)/gi, (words, name: string) => flagsByOption.get(name) ?? words);
}

export function logError(message: string): void {
  // A database's URL may have been typed in the place of a file or a key, and the message then quotes it.
  log(`error: ${withFlags(message).replace(/postgres(?:ql)?:\/\/\S+/gi, hidePasswords)}`);
}

export function warn(message: string): void {
  log(`warning: ${oneLine(withFlags(message))}`, colorsFor(process.stderr).yellow);
}

/** The escapes that `harmless` adds are JSON's own, so the value is unchanged. */
export function printJson(value: unknown): void {
  print(JSON.stringify(value));
}

export function indent(text: string, by: string = "  "): string {
  return text.replace(/^(?=.)/gm, by);
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}
