// The circumstances of each bug that the simulation has found. A seed would not do: any change to the product
// shifts what a seed draws.
const refund = (...effects) => [{ key: "p0", conversation: "ada", text: "Refund order 4711", effects }];
const UNWITNESSED = { client: "outbox", witness: "none", outage: "none" };
const plain = { permissions: "approve-all", verifies: false, hasRival: false, orders: 0, faults: [] };

export const REGRESSIONS = {
  "no follow-up goes ahead of a witnessed prompt that a lost link still delivers": {
    ...plain,
    prompts: refund("refund"),
    traits: { client: "outbox", witness: "always", outage: "none", route: "socket" },
    faults: ["link-is-cut-and-delivers-late"],
  },
  "the end that a dying v2 agent reports does not reach the editor as its turn's": {
    ...plain,
    prompts: refund("refund"),
    traits: { client: "proxy", outage: "none", route: "child", protocol: 2, onEndOfInput: "claims-success" },
    faults: ["launcher-dies"],
  },
  "serve starts a new agent when the old one dies while it opens a session": {
    ...plain,
    prompts: refund(),
    traits: { ...UNWITNESSED, route: "serve" },
    faults: ["agent-dies"],
  },
  "a turn is not completed by a refusal that a failed commit caused": {
    ...plain,
    prompts: refund("refund", "mail", "close"),
    traits: { ...UNWITNESSED, route: "embedded", tells: "asks", onDenial: "ends-the-turn" },
    faults: ["commit-fails", "commit-fails-but-lands"],
  },
  "no follow-up goes after a timeout, if the ledger then says that it lost the turn": {
    ...plain,
    prompts: refund("refund"),
    traits: {
      ...UNWITNESSED,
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
    traits: {
      ...UNWITNESSED,
      route: "serve",
      tells: "announces",
      onFollowUp: "repeats",
      onEndOfInput: "works-on",
    },
    options: { onInterrupted: "continue" },
    rates: { "launcher-dies": 0.6 },
  },
  "a link that stalls before a late replay does not make a resend safe": {
    ...plain,
    prompts: refund("refund"),
    traits: {
      ...UNWITNESSED,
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
    traits: {
      ...UNWITNESSED,
      route: "serve",
      tells: "asks",
      onDenial: "ends-the-turn",
      onFollowUp: "repeats",
    },
    options: { onInterrupted: "continue" },
    budget: 4,
    rates: { "agent-errs": 0.15, "client-dies-after-write": 0.04 },
  },
  "no follow-up rests on a journal that a failed commit left incomplete": {
    ...plain,
    prompts: refund("refund"),
    traits: {
      ...UNWITNESSED,
      route: "child",
      tells: "announces",
      speaks: "first",
      reopens: "load",
      onFollowUp: "repeats",
    },
    options: { onInterrupted: "continue" },
    budget: 2,
    rates: { "agent-errs-and-works-on": 1, "commit-fails": 0.12 },
  },
  "an error that a new agent replays does not hide a command that escaped from the old one": {
    ...plain,
    prompts: refund("refund"),
    verifies: true,
    traits: { ...UNWITNESSED, route: "embedded", tells: "announces", onEndOfInput: "works-on" },
    options: { onInterrupted: "continue" },
    budget: 3,
    rates: { "launcher-dies": 0.6, "command-escapes": 1, "agent-errs-and-works-on": 1 },
  },
  "a command that will not die blocks its conversation behind serve": {
    ...plain,
    prompts: [0, 1, 2, 3].map((n) => ({
      key: `p${n}`,
      conversation: "ada",
      text: "yes",
      effects: [`e${n}`],
    })),
    traits: { ...UNWITNESSED, route: "serve", tells: "announces", speaks: "last", onCancel: "works-on" },
    options: { onSessionLost: "new", idleTimeout: 0.2 },
    orders: 1,
    budget: 3,
    rates: { "command-will-not-die": 1, "agent-dies": 0.15, "session-is-lost": 0.5 },
  },
  "a kept command that will not die blocks its conversation behind serve": {
    ...plain,
    prompts: [0, 1, 2].map((n) => ({ key: `p${n}`, conversation: "ada", text: "yes", effects: [`e${n}`] })),
    traits: {
      client: "outbox",
      outage: "none",
      route: "serve",
      witness: "always",
      keeps: true,
      onCancel: "erases-the-turn",
    },
    options: { timeout: 0.2 },
    orders: 3,
    budget: 3,
    rates: { "command-will-not-die": 1 },
  },
  "an action that a ledger asks about again is not called not-run, as the first answer may still arrive": {
    ...plain,
    prompts: refund("refund"),
    traits: {
      ...{ client: "outbox", outage: "none", route: "serve", protocol: 1, reopens: "load" },
      ...{ witness: "always", tells: "nothing", speaks: "last", onFollowUp: "repeats" },
    },
    options: { onInterrupted: "auto", idleTimeout: 30, timeout: 600, maxAttempts: 5 },
    aimsAtActions: true,
    budget: 5,
    rates: { "link-is-cut-and-delivers-late": 0.9, "agent-errs": 0.15 },
  },
};
