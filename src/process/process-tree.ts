import { randomBytes } from "node:crypto";
import { existsSync, realpathSync } from "node:fs";
import type { ProcessState, RunningCommand, StopOptions } from "../core/process-state.js";
import type { ProcessRecord } from "../core/processes.js";
import { commandsAmong } from "./background.js";
import { isOwnHost, ownHost, stateElsewhere } from "./host.js";
import { Membership, straysAmong } from "./membership.js";
import type { KnownProcess, ProcessRow } from "./process-row.js";
import { identify, systemTable } from "./process-table.js";
import { type Look, type Sighting, type StoppableTree, stopTree } from "./stop-order.js";

/** Keeps a record small when every prompt has a folder of its own. */
const FOLDERS_KEPT = 256;
/** More than an agent has turns open. */
const PROMPTS_KEPT = 1024;
/** How far `startedBy` can be from the true start on Linux. */
const START_ROUNDING_MS = 25;
/** More pids than a machine gives out within that time, and fewer than it takes them to wrap round. */
const RECENT_PIDS = 1000;
const NEVER = new AbortController().signal;

/** When a prompt was written, on both clocks, and the last pid that had been given out by then. */
interface WrittenPrompt {
  readonly at: number;
  readonly monotonic: number;
  readonly lastPid: number;
}

export function newProcessRecord(): ProcessRecord {
  return { processTag: randomBytes(16).toString("hex"), host: ownHost(), processes: [] };
}

/** The tag is in the name, not the value, so that an agent under two of us carries both tags. */
export function tagVariable(processRecord: Pick<ProcessRecord, "processTag">): string {
  return `ACP_RETRY_AGENT_${processRecord.processTag}`;
}

/** Stops an agent that an earlier run left behind. `onRecord` hears of each process found. It never rejects. */
export async function stopOrphan(
  processRecord: ProcessRecord,
  options: StopOptions,
  onRecord?: (processRecord: ProcessRecord) => void,
): Promise<ProcessState> {
  try {
    if (!isOwnHost(processRecord.host))
      return options.stoppedWithRun ? "stopped" : stateElsewhere(processRecord.host);
    return await stopTree(new ProcessTree(processRecord, onRecord), null, options);
  } catch {
    return "unknown";
  }
}

/** An agent's processes on this host. */
export class ProcessTree implements StoppableTree {
  readonly #table = systemTable();
  #processRecord: ProcessRecord;
  readonly #membership: Membership;
  readonly #onRecord: ((processRecord: ProcessRecord) => void) | undefined;
  /** Nothing older can carry the tag, which spares us reading the environment of the whole machine. */
  #taggedSince = 0;
  #strangers: ReadonlySet<number> = new Set();
  #unrelated: ReadonlySet<number> = new Set();
  #lastLook: Promise<unknown> = Promise.resolve();
  #nextQuickLook: Promise<Sighting | null> | undefined;
  readonly #prompts: WrittenPrompt[] = [];
  #spared: Membership[] = [];
  #watch: NodeJS.Timeout | undefined;

  constructor(processRecord: ProcessRecord, onRecord?: (processRecord: ProcessRecord) => void) {
    const entry = `${tagVariable(processRecord)}=1`;
    this.#processRecord = processRecord;
    this.#onRecord = onRecord;
    this.#membership = new Membership(
      processRecord.processes,
      (row) => Number(row.start) >= this.#taggedSince && row.hasInEnvironment(entry),
    );
  }

  /**
   * Follows a child that was spawned in this very tick. A wrapper may drop the tag, and a command may
   * leave its session and outlive its parent: then only having seen it in time ties it to the agent.
   */
  static follow(
    pid: number,
    blank: ProcessRecord,
    onRecord: (processRecord: ProcessRecord) => void,
  ): ProcessTree {
    const pipes = systemTable().stdioOf?.(pid) ?? [];
    const root = identify(pid);
    const processRecord = { ...blank, processes: [root], pipes };
    const tree = new ProcessTree(processRecord, onRecord);
    tree.#taggedSince = Number(root.start);
    tree.#membership.sawSession(pid, performance.now());
    tree.#keepWatching();
    onRecord(processRecord);
    return tree;
  }

  get root(): KnownProcess | undefined {
    return this.#processRecord.processes[0];
  }

  addFolder(path: string): void {
    const { folders = [] } = this.#processRecord;
    const real = existsSync(path) ? realpathSync(path) : path;
    if (folders.includes(real)) return;
    this.#processRecord = { ...this.#processRecord, folders: [...folders, real].slice(-FOLDERS_KEPT) };
    this.#reportRecord();
  }

  /** Start times are too coarse to tell a server that started just before a prompt from a command just after it. */
  notePrompt(): void {
    this.#prompts.push({ at: Date.now(), monotonic: performance.now(), lastPid: this.#lastPid() });
    if (this.#prompts.length === 2 * PROMPTS_KEPT) this.#prompts.splice(0, PROMPTS_KEPT);
  }

  /**
   * On Linux, start times move with the date. If that was set back since `time`, this gives `time` as today's clock
   * would have shown it. Otherwise the commands of a turn would all seem older than the turn.
   */
  onCurrentClock(time: number): number {
    const prompt = this.#promptAfter(time);
    const setBack = prompt === undefined ? 0 : prompt.at + performance.now() - prompt.monotonic - Date.now();
    return setBack > START_ROUNDING_MS ? time - setBack : time;
  }

  #promptAfter(time: number): WrittenPrompt | undefined {
    return this.#prompts.find(({ at }) => at >= time);
  }

  async commandsSince(since: number): Promise<RunningCommand[]> {
    const lastPid = this.#lastPid();
    const commands = await this.#findCommands(since);
    // A listing misses a process whose parent forks it and exits meanwhile, as `nohup … &` does.
    return commands.length === 0 && this.#lastPid() > lastPid ? this.#findCommands(since) : commands;
  }

  async stopCommands(commands: readonly RunningCommand[]): Promise<ProcessState> {
    const seen = await this.look("quick");
    if (seen === null) return "unknown";
    const isNamed = ({ pid }: ProcessRow): boolean =>
      pid !== this.root?.pid && commands.some((command) => command.pid === pid);
    // Under a tag that no process has, the tree is just these commands and what descends from them.
    const processes = seen.members.filter(isNamed).map(({ pid, start }) => ({ pid, start }));
    const state = await stopOrphan({ ...newProcessRecord(), processes }, { busySince: null, hurry: NEVER });
    return state === "stopped" && seen.doubtful.some(isNamed) ? "unknown" : state;
  }

  async #findCommands(since: number): Promise<RunningCommand[]> {
    const seen = await this.look("quick");
    const rows = seen === null ? [] : [...seen.members, ...seen.doubtful];
    const isYoung = (row: ProcessRow): boolean =>
      row.pid !== this.root?.pid && this.#startedSince(row, since);
    if (!rows.some(isYoung)) return [];
    const details = await this.#table.describe(rows.map(({ pid }) => pid)).catch(() => null);
    const described = rows.flatMap((row) => {
      // What cannot be described counts as a command.
      const known =
        details === null ? ({ words: [], input: "none", busy: false } as const) : details.get(row.pid);
      return known === undefined ? [] : { ...known, row };
    });
    return commandsAmong(described, isYoung);
  }

  #startedSince({ pid, startedBy }: ProcessRow, since: number): boolean {
    const began = this.onCurrentClock(since);
    if (startedBy < began) return false;
    if (startedBy > began + START_ROUNDING_MS) return true;
    const lastPid = this.#promptAfter(since)?.lastPid ?? 0;
    return !(pid <= lastPid && pid > lastPid - RECENT_PIDS);
  }

  /** Zero where it is not known. */
  #lastPid(): number {
    try {
      return this.#table.lastPid?.() ?? 0;
    } catch {
      return 0;
    }
  }

  spare(records: NonNullable<StopOptions["spared"]>): void {
    this.#spared = records.map(
      (record) => new Membership(record.processes, (row) => row.hasInEnvironment(`${tagVariable(record)}=1`)),
    );
  }

  stopWatching(): void {
    clearTimeout(this.#watch);
    this.#watch = undefined;
  }

  look(look: Look): Promise<Sighting | null> {
    if (look === "quick" && this.#nextQuickLook !== undefined) return this.#nextQuickLook;
    // One at a time: an older listing judged after a newer one would take new members for dead.
    const census = this.#lastLook.then(() => this.#takeCensus(look)).catch(() => null);
    this.#lastLook = census;
    // All who ask before it begins share it.
    if (look === "quick") this.#nextQuickLook = census;
    return census;
  }

  signal(members: readonly ProcessRow[], signal: NodeJS.Signals): number[] {
    const current = this.#currentStarts(members);
    return members
      .filter(({ pid, start }) => current.get(pid) === start && trySignal(pid, signal))
      .map(({ pid }) => pid);
  }

  #currentStarts(members: readonly ProcessRow[]): Map<number, string> {
    try {
      const rows = members.length === 0 ? [] : this.#table.find(members.map(({ pid }) => pid));
      return new Map(rows.map(({ pid, start }) => [pid, start]));
    } catch {
      return new Map();
    }
  }

  #keepWatching(): void {
    this.#watch = setTimeout(async () => {
      await this.look("quick");
      if (this.#watch !== undefined) this.#keepWatching();
    }, this.#table.watchMs).unref();
  }

  async #takeCensus(look: Look): Promise<Sighting> {
    if (look === "quick") this.#nextQuickLook = undefined;
    const { rows, skipped } = await this.#table.list(look === "quick" ? this.#strangers : new Set());
    const spared = ownLineage(rows);
    const before = new Map(this.#membership.recorded.map(({ pid, start }) => [pid, start]));
    const census = this.#membership.takeCensus(rows, spared, performance.now());
    const known = new Set([...census.members, ...census.doubtful].map(({ pid }) => pid));
    const others = rows.filter(({ pid }) => !known.has(pid));
    const strays = straysAmong(
      others,
      spared,
      Number(this.root?.start ?? 0),
      this.#processRecord.folders ?? [],
    );
    const holders = others.filter((row) => !spared.has(row.pid) && this.#holdsPipe(row));
    const followed = new Set([...spared, ...known, ...[...strays, ...holders].map(({ pid }) => pid)]);
    const unrelated = rows.map(({ pid }) => pid).filter((pid) => !followed.has(pid));
    // It takes two looks to make a stranger, since a process shows no environment while it starts a program.
    this.#strangers = new Set([...skipped, ...unrelated.filter((pid) => this.#unrelated.has(pid))]);
    this.#unrelated = new Set(unrelated);
    if (census.members.some(({ pid, start }) => before.get(pid) !== start)) this.#reportRecord();
    const left = new Set(
      this.#spared.flatMap((each) => each.takeCensus(rows, spared, performance.now()).members),
    );
    const counts = (row: ProcessRow): boolean => !left.has(row);
    return {
      members: census.members.filter(counts),
      doubtful: [...census.doubtful, ...holders].filter(counts),
      strays: strays.filter(counts),
    };
  }

  /** A pipe can be handed to a stranger, such as a terminal server, so this is no ground for a signal. */
  #holdsPipe(row: ProcessRow): boolean {
    const { pipes = [] } = this.#processRecord;
    if (pipes.length === 0 || Number(row.start) < Number(this.root?.start)) return false;
    return row.pipes?.().some((name) => pipes.includes(name)) ?? false;
  }

  #reportRecord(): void {
    const { root } = this;
    if (root === undefined) return;
    const others = this.#membership.recorded.filter(
      ({ pid, start }) => pid !== root.pid || start !== root.start,
    );
    this.#onRecord?.({ ...this.#processRecord, processes: [root, ...others] });
  }
}

/** Ourselves and our ancestors, who carry the tag too if the old agent is what started this run. */
function ownLineage(rows: readonly ProcessRow[]): Set<number> {
  const byPid = new Map(rows.map((row) => [row.pid, row]));
  const lineage = new Set([process.pid]);
  let child = byPid.get(process.pid);
  while (child !== undefined && !lineage.has(child.parent)) {
    const parent = byPid.get(child.parent);
    // On Windows the pid of a dead parent may since have gone to a younger process.
    if (parent === undefined || Number(parent.start) > Number(child.start)) break;
    lineage.add(parent.pid);
    child = parent;
  }
  return lineage;
}

function trySignal(pid: number, signal: NodeJS.Signals): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    // It has just ended, or is another user's. The next look tells which.
    return false;
  }
}
