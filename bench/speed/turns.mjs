// Turns and chunks per second, against the bare SDK.
import { AGENT, BARE, CLI, compare, freshPath, measureTurns, runArgs, writeInbox } from "./measure.mjs";

function turns(inbox, prompts, conversations) {
  return [
    () => measureTurns([BARE, inbox, ...AGENT], prompts),
    () => measureTurns(runArgs(inbox, conversations), prompts),
  ];
}

const speedRow = (what, ours, bare, atLeast) => ({
  what,
  ours,
  other: bare,
  ratio: bare.seconds / ours.seconds,
  atLeast,
});

export async function many({ rounds, size }) {
  const prompts = size(16_000);
  const [bare, ours] = await compare(rounds, ...turns(writeInbox(prompts, 32), prompts, 32));
  const what = `${prompts.toLocaleString("en")} turns in 32 conversations: speed against the bare SDK`;
  return [speedRow(what, ours, bare, 0.9)];
}

export async function one({ rounds, size }) {
  const prompts = size(3_000);
  const inbox = writeInbox(prompts, 1);
  const [bare, ours, synced] = await compare(rounds, ...turns(inbox, prompts, 1), () =>
    measureTurns([BARE, "--sync", freshPath("page"), inbox, ...AGENT], prompts),
  );
  const what = `${prompts.toLocaleString("en")} turns in 1 conversation: speed against the bare SDK`;
  return [
    speedRow(what, ours, bare, 0.7),
    speedRow("The same for the bare SDK with one fsync of one page before each turn", synced, bare),
  ];
}

export async function proxy({ rounds, size }) {
  const chunks = size(100_000);
  const inbox = writeInbox(1, 1, () => `stream ${chunks}`);
  const through = (...front) => measureTurns([BARE, inbox, ...front, ...AGENT], 1, "Done. ".repeat(chunks));
  const [direct, ours] = await compare(rounds, through, () => through(process.execPath, CLI, "proxy", "--"));
  const what = `${chunks.toLocaleString("en")} chunks through \`proxy\`: speed against direct`;
  return [{ what, ours, other: direct, ratio: direct.seconds / ours.seconds, atLeast: 0.85 }];
}
