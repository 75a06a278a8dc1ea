// Turns and chunks per second, against the bare SDK.
import { AGENT, BARE, CLI, compare, measureTurns, runArgs, writeInbox } from "./measure.mjs";
import { fsyncSeconds } from "./peers.mjs";

async function turns({ rounds, size }, prompts, conversations, atLeast) {
  const inbox = writeInbox(size(prompts), conversations);
  const [bare, ours] = await compare(
    rounds,
    () => measureTurns([BARE, inbox, ...AGENT], size(prompts)),
    () => measureTurns(runArgs(inbox, conversations), size(prompts)),
  );
  const what = `${size(prompts).toLocaleString("en")} turns in ${conversations} conversation${conversations > 1 ? "s" : ""}`;
  return [
    {
      what: `${what}: speed against the bare SDK`,
      ours,
      other: bare,
      ratio: bare.seconds / ours.seconds,
      atLeast,
    },
  ];
}

export const many = (setting) => turns(setting, 16_000, 32, 0.9);

export async function one(setting) {
  const [row] = await turns(setting, 3_000, 1, 0.7);
  const ours = { seconds: row.other.seconds + fsyncSeconds(setting.size(3_000)) };
  const what = "The same for the bare SDK plus one bare fsync a turn, which is this disk's ceiling";
  return [row, { what, ours, other: row.other, ratio: row.other.seconds / ours.seconds }];
}

export async function proxy({ rounds, size }) {
  const chunks = size(100_000);
  const inbox = writeInbox(1, 1, () => `stream ${chunks}`);
  const through = (...front) => measureTurns([BARE, inbox, ...front, ...AGENT], 1, "Done. ".repeat(chunks));
  const [direct, ours] = await compare(rounds, through, () => through(process.execPath, CLI, "proxy", "--"));
  const what = `${chunks.toLocaleString("en")} chunks through \`proxy\`: speed against direct`;
  return [{ what, ours, other: direct, ratio: direct.seconds / ours.seconds, atLeast: 0.85 }];
}
