import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { openOutbox } from "../api/open-outbox.js";
import { phaseOf, type State } from "../core/states.js";
import { type DemoAgent, runPlainClient } from "./plain-client.js";
import { DEPLOY, FAULTS, ORDERS, promptFor, read, refundsOf } from "./script.js";

const BLIND_TRIES = 3;

/** `lost`: never refunded, and the client no longer has the prompt. */
export interface Tally {
  readonly client: string;
  readonly once: number;
  readonly twice: number;
  readonly lost: number;
  readonly held: number;
}

interface Resolved {
  readonly steps: string[];
  readonly tally: Tally;
}

/** What came of one prompt whose agent was killed in mid-command. */
export interface Crash {
  readonly command: string;
  readonly state: State;
  readonly attempts: number;
  /** How often the agent set out to run the command, and how often that took effect. */
  readonly tries: number;
  readonly effects: number;
}

export interface DemoResult {
  readonly orders: number;
  readonly faults: string[];
  readonly tallies: Tally[];
  /** Our run, after its held prompts were checked against the books. */
  readonly resolved: Resolved;
}

export function runCrash(): Promise<Crash> {
  return inScratch(async (folder) => {
    const outbox = await openOutbox({
      db: ":memory:",
      agent: agentIn(folder, "shell-agent.js"),
      witness: "gemini",
      permissions: "approve-all",
      cwd: folder,
      onWarning: () => {},
    });
    try {
      await outbox.send({ key: "deploy", prompt: "Deploy the release" });
      const { state, attempts } = await outbox.settled("deploy");
      const [tries, effects] = [read(folder, "commands").length, read(folder, "releases").length];
      return { command: DEPLOY, state, attempts, tries, effects };
    } finally {
      await outbox.close();
    }
  });
}

export async function runDemo(): Promise<DemoResult> {
  const [none, blind, ours] = await Promise.all([
    inScratch((folder) => plain("no retry", folder, 1)),
    inScratch((folder) => plain("blind retry", folder, BLIND_TRIES)),
    inScratch(withOutbox),
  ]);
  return {
    orders: ORDERS.length,
    faults: Object.values(FAULTS).map(({ order, story }) => `order ${order}: it ${story}`),
    tallies: [none, blind, ours.tally],
    resolved: ours.resolved,
  };
}

export async function inScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-demo-"));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function agentIn(folder: string, program: string = "crashing-agent.js"): DemoAgent {
  return {
    command: process.execPath,
    args: [fileURLToPath(new URL(program, import.meta.url)), folder],
  };
}

async function plain(client: string, folder: string, tries: number): Promise<Tally> {
  await runPlainClient(agentIn(folder), folder, tries);
  return tallyOf(client, folder, []);
}

async function withOutbox(folder: string): Promise<{ tally: Tally; resolved: Resolved }> {
  const outbox = await openOutbox({
    db: ":memory:",
    agent: agentIn(folder),
    cwd: folder,
    onWarning: () => {},
  });
  const keyOf = (order: number): string => `order-${order}`;
  const heldOrders = async (): Promise<number[]> => {
    const records = await Promise.all(ORDERS.map((order) => outbox.settled(keyOf(order))));
    return ORDERS.filter((_order, at) => records[at] !== undefined && phaseOf(records[at].state) === "held");
  };
  try {
    for (const order of ORDERS) await outbox.send({ key: keyOf(order), prompt: promptFor(order) });
    const held = await heldOrders();
    const tally = tallyOf("acp-retry", folder, held);
    const steps: string[] = [];
    for (const order of held) {
      const resolution = refundsOf(folder, order) > 0 ? "done" : "resend";
      await outbox.resolve(keyOf(order), resolution);
      steps.push(`acp-retry resolve ${keyOf(order)} --${resolution}`);
    }
    return { tally, resolved: { steps, tally: tallyOf("acp-retry", folder, await heldOrders()) } };
  } finally {
    await outbox.close();
  }
}

function tallyOf(client: string, folder: string, held: readonly number[]): Tally {
  const ordersWhere = (fits: (refunds: number, order: number) => boolean): number =>
    ORDERS.filter((order) => fits(refundsOf(folder, order), order)).length;
  return {
    client,
    once: ordersWhere((refunds) => refunds === 1),
    twice: ordersWhere((refunds) => refunds > 1),
    lost: ordersWhere((refunds, order) => refunds === 0 && !held.includes(order)),
    held: held.length,
  };
}
