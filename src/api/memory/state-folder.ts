// The small files that we keep in the user's state folder, out of the agent's reach. They only add protection:
// where they cannot be read or written, everything goes on without them.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import type * as z from "zod";
import { attempt } from "../../base/attempt.js";
import { fingerprint } from "../../base/fingerprint.js";

/** Past this many files, the quarter that was written longest ago is deleted. */
const MOST_FILES = 4_000;
/** Each process writes its count into a slot of its own, so that a slow one cannot overwrite a newer count. */
const SLOTS = 64;
const SLOT_BYTES = 8;

/** Null if the user has no folder that we can write to. */
export function openStateFolder(): StateFolder | null {
  const folder = attempt(() => {
    const path = join(stateHome(), "acp-retry");
    fs.mkdirSync(path, { recursive: true, mode: 0o700 });
    fs.accessSync(path, fs.constants.W_OK);
    return new StateFolder(path);
  });
  return folder ?? null;
}

function stateHome(): string {
  const { XDG_STATE_HOME = "" } = process.env;
  if (isAbsolute(XDG_STATE_HOME)) return XDG_STATE_HOME;
  // A service account's home often does not exist, and is not ours to make.
  if (!fs.statSync(homedir()).isDirectory()) throw new Error("there is no home folder");
  return join(homedir(), ".local", "state");
}

export class StateFolder {
  constructor(private readonly path: string) {}

  /** Null if there is no such record, or it is damaged. */
  read<T>(name: readonly string[], schema: z.ZodType<T>): T | null {
    return attempt(() => schema.parse(JSON.parse(fs.readFileSync(this.fileOf(name), "utf8")))) ?? null;
  }

  /** Readers see the old record or the new one, never a part. */
  write(name: readonly string[], record: unknown): void {
    const file = this.fileOf(name);
    const draft = `${file}.${randomUUID()}`;
    if (!fs.existsSync(file)) attempt(() => this.makeRoom());
    try {
      fs.writeFileSync(draft, JSON.stringify(record), { mode: 0o600 });
      fs.renameSync(draft, file);
    } catch {
      // A record that is out of date would refuse a good outbox.
      for (const path of [draft, file]) attempt(() => fs.rmSync(path));
    }
  }

  /** The highest count that any process has recorded under that name, or 0. */
  highest(name: readonly string[]): number {
    const bytes = attempt(() => fs.readFileSync(this.fileOf(name))) ?? Buffer.alloc(0);
    const slots = Math.min(SLOTS, Math.floor(bytes.length / SLOT_BYTES));
    const counts = Array.from({ length: slots }, (_, slot) => bytes.readDoubleLE(slot * SLOT_BYTES));
    return Math.max(0, ...counts.filter(Number.isSafeInteger));
  }

  /**
   * Recording a count is one write with no flush, so it is cheap and survives SIGKILL. A power cut can leave an
   * older count, which never refuses a good outbox.
   */
  counter(name: readonly string[]): Counter {
    let file = attempt(() =>
      fs.openSync(this.fileOf(name), fs.constants.O_WRONLY | fs.constants.O_CREAT, 0o600),
    );
    const slot = Buffer.alloc(SLOT_BYTES);
    return {
      record(count: number): void {
        if (count <= slot.readDoubleLE()) return;
        slot.writeDoubleLE(count);
        attempt(
          () =>
            file !== undefined && fs.writeSync(file, slot, 0, SLOT_BYTES, (process.pid % SLOTS) * SLOT_BYTES),
        );
      },
      close(): void {
        attempt(() => file !== undefined && fs.closeSync(file));
        file = undefined;
      },
    };
  }

  private fileOf(name: readonly string[]): string {
    return join(this.path, `${name[0]}-${fingerprint(name).slice(0, 32)}`);
  }

  private makeRoom(): void {
    const names = fs.readdirSync(this.path);
    if (names.length < MOST_FILES) return;
    const files = names.map((name) => {
      const path = join(this.path, name);
      return { path, writtenAt: fs.statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0 };
    });
    files.sort((a, b) => b.writtenAt - a.writtenAt);
    for (const { path } of files.slice(MOST_FILES * 0.75)) fs.rmSync(path, { force: true });
  }
}

export interface Counter {
  record(count: number): void;
  close(): void;
}
