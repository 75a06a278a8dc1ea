// All that the command prints goes through here, so that an agent's text cannot drive the terminal.
import picocolors from "picocolors";
import { harmless, oneLine } from "../core/harmless.js";

export type Colors = ReturnType<typeof picocolors.createColors>;

export { harmless, oneLine };

export function colorsFor(stream: NodeJS.WriteStream): Colors {
  return picocolors.createColors(stream.isTTY === true && stream.hasColors());
}

/** `paint` adds our own colours, after the text is made harmless. */
export function print(text: string, paint: (text: string) => string = String): void {
  process.stdout.write(`${paint(harmless(text))}\n`);
}

export function log(text: string, paint: (text: string) => string = String): void {
  process.stderr.write(`${paint(harmless(text))}\n`);
}

export function warn(message: string): void {
  log(`warning: ${oneLine(message)}`, colorsFor(process.stderr).yellow);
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
