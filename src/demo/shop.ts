// The outbox of `demo --ui`. Its past hour is really delivered, crashes and all, under a clock that is set back.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { wireOutbox } from "../api/wiring.js";
import { type Clock, sleep, systemClock } from "../base/clock.js";
import type { Outbox } from "../delivery/outbox.js";
import { parseEntry } from "../inbox/entry.js";
import { openStore } from "../store/open-store.js";
import { type Job, jobNumbered, RELEASE } from "./shop-jobs.js";

const MINUTE_MS = 60_000;
/** How many prompts came in each minute of that hour. */
const PAST = [..."1121223323432332122123345443233221211223344543232212232"].map(Number);
const LIVE_STEP_MS = 1_500;
const BETWEEN_LIVE_MS = 4_000;

export class Shop {
  private jobs = 0;

  constructor(private readonly folder: string) {}

  async fillPast(signal: AbortSignal): Promise<void> {
    let behindMs = PAST.length * MINUTE_MS;
    const outbox = await this.open({ ...systemClock, now: () => Date.now() - behindMs }, 0);
    try {
      await outbox.start();
      for (const prompts of PAST) {
        for (let sent = 0; sent < prompts && !signal.aborted; sent++) await this.deliverNext(outbox);
        behindMs -= MINUTE_MS;
      }
    } finally {
      await outbox.close();
    }
  }

  /** Its agent works at a pace that a person can follow. */
  openLive(): Promise<Outbox> {
    return this.open(systemClock, LIVE_STEP_MS);
  }

  async keepBusy(outbox: Outbox, signal: AbortSignal): Promise<void> {
    await send(outbox, RELEASE);
    while (!signal.aborted) {
      await this.deliverNext(outbox);
      await sleep(systemClock, BETWEEN_LIVE_MS, signal);
    }
  }

  private async deliverNext(outbox: Outbox): Promise<void> {
    const job = jobNumbered(++this.jobs);
    await send(outbox, job);
    await outbox.settled(job.key);
  }

  /** The store is opened here, so that nothing about it is remembered outside the folder. */
  private async open(clock: Clock, stepMs: number): Promise<Outbox> {
    const { folder } = this;
    const warn = (): void => {};
    const store = await openStore(join(folder, "outbox.db"), { clock, warn });
    const args = [fileURLToPath(new URL("shop-agent.js", import.meta.url)), folder, String(stepMs)];
    const agent = { command: process.execPath, args };
    return wireOutbox(
      { agent, cwd: folder, ask: ["shop deploy*"], retarget: true, onWarning: warn },
      { clock, store },
    );
  }
}

function send(outbox: Outbox, { key, prompt }: Job): Promise<void> {
  return outbox.add([{ entry: parseEntry({ key, prompt }, () => {}), origin: "" }]);
}
