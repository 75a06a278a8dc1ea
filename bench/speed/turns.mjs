// Turns and chunks per second, against the bare SDK.
import { AGENT, BARE, CLI, compare, measureTurns, runArgs, writeInbox } from "./measure.mjs";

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

export const many = (setting) => turns(setting, 16_000, 32, 0.8);
export const one = (setting) => turns(setting, 3_000, 1, 0.6);

export async function proxy({ rounds, size }) {
  const chunks = size(100_000);
  const inbox = writeInbox(1, 1, () => `stream ${chunks}`);
  const through = (...front) => measureTurns([BARE, inbox, ...front, ...AGENT], 1, "Done. ".repeat(chunks));
  const [direct, ours] = await compare(rounds, through, () => through(process.execPath, CLI, "proxy", "--"));
  const what = `${chunks.toLocaleString("en")} chunks through \`proxy\`: speed against direct`;
  return [{ what, ours, other: direct, ratio: direct.seconds / ours.seconds, atLeast: 0.8 }];
}
