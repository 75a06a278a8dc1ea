// All that the command prints goes through here, so that an agent's text cannot drive the terminal.
import picocolors from "picocolors";

export type Colors = ReturnType<typeof picocolors.createColors>;

/** Control characters other than tab and line ends, and the marks that reorder text on screen. */
const UNSAFE = /(?!\t|\r?\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

export function harmless(text: string): string {
  return text.replace(UNSAFE, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function oneLine(text: string): string {
  return harmless(text.replace(/\s*\n\s*/g, " "));
}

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
  log(`warning: ${message}`, colorsFor(process.stderr).yellow);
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
