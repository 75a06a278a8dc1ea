// The circumstances of each bug that the simulation has found. A seed would not do: any change to the product
// shifts what a seed draws.
const refund = (...effects) => [{ key: "p0", conversation: "ada", text: "Refund order 4711", effects }];
const plain = { permissions: "approve-all", verifies: false, hasRival: false, orders: 0, faults: [] };

export const REGRESSIONS = {
  "serve starts a new agent when the old one dies while it opens a session": {
    ...plain,
    prompts: refund(),
    traits: { route: "serve" },
    faults: ["agent-dies"],
  },
  "a turn is not completed by a refusal that a failed commit caused": {
    ...plain,
    prompts: refund("refund", "mail", "close"),
    traits: { route: "embedded", tells: "asks", onDenial: "ends-the-turn" },
    faults: ["commit-fails", "commit-fails-but-lands"],
  },
  "no follow-up goes after a timeout, if the ledger then says that it lost the turn": {
    ...plain,
    prompts: refund("refund"),
    traits: {
      ...{ route: "serve", tells: "announces", speaks: "last" },
      ...{ onFollowUp: "repeats", onCancel: "works-on", onEndOfInput: "works-on" },
    },
    options: { onInterrupted: "continue" },
    budget: 12,
    rates: { "ledger-dies-before-commit": 0.15, "agent-is-slow": 0.5, "link-stalls": 0.05 },
  },
  "serve records the tool calls of an agent that works on while it is stopped": {
    ...plain,
    prompts: refund("refund", "mail"),
    traits: { route: "serve", tells: "announces", onFollowUp: "repeats", onEndOfInput: "works-on" },
    options: { onInterrupted: "continue" },
    rates: { "launcher-dies": 0.6 },
  },
  "a link that stalls before a late replay does not make a resend safe": {
    ...plain,
    prompts: refund("refund"),
    traits: {
      ...{ route: "socket", protocol: 1, reopens: "load", replays: "late" },
      ...{ tells: "nothing", speaks: "last", saves: "first" },
    },
    options: { assume: ["records-before-acting"], idleTimeout: 30 },
    budget: 12,
    rates: { "agent-errs": 0.25, "link-stalls": 0.35 },
  },
  "a rejoined follow-up that ended at the guard's denial is not completed": {
    ...plain,
    prompts: refund("refund", "mail", "close", "file"),
    traits: { route: "serve", tells: "asks", onDenial: "ends-the-turn", onFollowUp: "repeats" },
    options: { onInterrupted: "continue" },
    budget: 4,
    rates: { "agent-errs": 0.15, "client-dies-after-write": 0.04 },
  },
};
