// The one schedule that every client meets. A fault is tied to a prompt and to a stage of its turn, and never to a
// time, so a slow client and a fast one meet the same faults.
import { createHash } from "node:crypto";

/** Each kind's share, in twentieths. A client takes the longest to start again, so it is killed the least. */
export const KINDS = { "agent-killed": 6, error: 7, "link-cut": 6, "client-killed": 1 };
/** In the order in which agent.cjs passes them. */
export const STAGES = [
  "opening",
  "received",
  "saved",
  "announced",
  "asked",
  "granted",
  "acted",
  "reported",
  "said",
  "answered",
];
/** How long an agent that has lost its client pauses before it works on. The longest outlasts a restart. */
const LAGS_MS = [0, 0, 100, 1500];
const FAULTS_PER_CONVERSATION = 5;

/** A draw depends only on its name, so a shorter schedule is a prefix of a longer one. */
function draw(choices, ...name) {
  return choices[createHash("sha256").update(name.join(" ")).digest().readUInt32BE() % choices.length];
}

function faultFor(seed, index, { asks }) {
  const kinds = Object.entries(KINDS).flatMap(([kind, share]) => Array(share).fill(kind));
  const kind = draw(kinds, seed, "kind", index);
  const possible = {
    opening: index % FAULTS_PER_CONVERSATION === 0,
    asked: asks,
    granted: asks,
    answered: kind !== "error",
  };
  const stages = STAGES.filter((stage) => possible[stage] ?? true);
  return { kind, stage: draw(stages, seed, "stage", index), lagMs: draw(LAGS_MS, seed, "lag", index) };
}

/** Gives conversations. A prompt with no fault follows each one with a fault, to show that the work goes on. */
export function scheduleOf(seed, faults) {
  const conversations = [];
  for (let index = 0; index < faults; index++) {
    if (index % FAULTS_PER_CONVERSATION === 0) {
      conversations.push({
        name: `c${conversations.length}`,
        asks: draw([true, false], seed, "asks", index),
        savesLate: draw([true, false, false, false], seed, "saves", index),
        prompts: [],
      });
    }
    const conversation = conversations.at(-1);
    conversation.prompts.push(
      { key: `order-${index}-a`, index, fault: faultFor(seed, index, conversation) },
      { key: `order-${index}-b`, index, fault: null },
    );
  }
  return conversations;
}
