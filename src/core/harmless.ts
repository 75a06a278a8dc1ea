/**
 * Control characters other than tab and line ends, and the marks that reorder a run of text on screen. The
 * left-to-right and right-to-left marks stay: Arabic and Hebrew need them, and they do no more than a letter does.
 */
const UNSAFE = /[^\P{Cc}\t\r\n]|\r(?!\n)|[\u202a-\u202e\u2066-\u2069]/gu;

/** Spells out whatever could drive a terminal, with JSON's own escapes. */
export function harmless(text: string): string {
  return text.replace(UNSAFE, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** For an agent's words inside a message of ours, where a line of their own could pass for our advice. */
export function oneLine(text: string): string {
  return harmless(text.replace(/\s+/g, (space) => (space.includes("\n") ? " " : space)));
}
