import { timeAcpx } from "../faults/acpx.mjs";
import { AGENT, CLI, freshPath, measure } from "./measure.mjs";

export async function acpx({ size }) {
  const turns = size(20);
  const [command, ...args] = AGENT;
  const theirs = await timeAcpx({ agent: { command, args }, turns });
  if (theirs.skipped) {
    console.error(`Skipped acpx: ${theirs.skipped}`);
    return [];
  }
  const db = freshPath("outbox.db");
  let seconds = 0;
  for (let at = 0; at < turns; at++) {
    seconds +=
      (await measure([CLI, "send", "--key", `k${at}`, "hello", "--db", db, "--", ...AGENT])).seconds / turns;
  }
  const other = { seconds: theirs.msPerTurn / 1000 };
  const what = `A command for each turn, mean of ${turns}: \`send\` against \`acpx prompt\``;
  return [{ what, ours: { seconds }, other, ratio: seconds / other.seconds }];
}
