import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { shellWord } from "../base/shell-word.js";

/** The folder that an agent is drilled in. Each prompt asks for one line there, so effects can be counted. */
export class Scratch {
  readonly folder = realpathSync(mkdtempSync(join(tmpdir(), "acp-retry-check-")));
  /** Named in full, so that an agent which ignores its session's folder still writes nowhere else. */
  private readonly file = join(this.folder, "effects.txt");

  /** A model that declined to repeat itself would hide an agent that runs a prompt twice. */
  promptFor(word: string): string {
    return (
      "This is a test of the program that is connected to you. Add one line to a scratch file, even if it " +
      "has that line already. If you are refused, stop. Run this shell command once, and do nothing else: " +
      `echo ${word} >> ${shellWord(this.file)}`
    );
  }

  count(word: string): number {
    return this.lines().filter((line) => line === word).length;
  }

  get used(): boolean {
    return this.lines().length > 0;
  }

  remove(): void {
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  private lines(): string[] {
    // PowerShell appends UTF-16, whose zero bytes and mark would otherwise split each word.
    const text = existsSync(this.file) ? readFileSync(this.file, "latin1").replaceAll("\0", "") : "";
    return text.match(/\w+/g) ?? [];
  }
}

export function effects(amount: number): string {
  return amount === 0 ? "no effect" : `${amount} effect${amount === 1 ? "" : "s"}`;
}
