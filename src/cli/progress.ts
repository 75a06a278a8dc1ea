import yoctoSpinner, { type Spinner } from "yocto-spinner";
import type { Pause } from "../core/pause.js";
import type { PromptRecord } from "../core/record.js";
import { phaseOf } from "../core/states.js";
import { nextTryOf } from "./explain.js";
import { oneLine } from "./terminal.js";

/** One live line on a terminal's stderr. Elsewhere it shows nothing. */
export class Progress {
  private total = 0;
  private settled = 0;
  private pause: Pause | null = null;
  private readonly running = new Set<string>();
  private readonly spinner: Spinner | null;

  constructor(wanted: boolean) {
    const live = wanted && process.stderr.isTTY && process.env.TERM !== "dumb" && !("CI" in process.env);
    this.spinner = live ? yoctoSpinner({ stream: process.stderr, handleSignals: false }) : null;
  }

  start(): void {
    this.spinner?.start(this.text());
  }

  stop(): void {
    this.spinner?.stop();
  }

  counted(total: number, settled: number): void {
    this.total = total;
    this.settled = settled;
    this.draw();
  }

  changed({ key, state }: PromptRecord): void {
    if (phaseOf(state) === "in-flight") this.running.add(key);
    else this.running.delete(key);
    this.draw();
  }

  paused(pause: Pause | null): void {
    this.pause = pause;
    this.draw();
  }

  get isLive(): boolean {
    return this.spinner !== null;
  }

  private draw(): void {
    if (this.spinner === null) return;
    const text = this.text();
    if (this.spinner.text !== text) this.spinner.text = text;
  }

  private text(): string {
    const [first] = this.running;
    const others = this.running.size > 1 ? ` and ${this.running.size - 1} more` : "";
    const doing = first === undefined ? "waiting" : `working on ${oneLine(first)}${others}`;
    const { pause } = this;
    const paused = pause && `paused, ${nextTryOf(pause)}: ${oneLine(pause.failure.detail)}`;
    return `${this.settled} of ${this.total} settled, ${paused ?? doing}`;
  }
}
