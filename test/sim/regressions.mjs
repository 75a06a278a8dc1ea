// The circumstances of each bug that the simulation has found. A seed would not do: any change to the product
// shifts what a seed draws.
const refund = (...effects) => [{ key: "p0", conversation: "ada", text: "Refund order 4711", effects }];
const plain = { permissions: "approve-all", verifies: false, hasRival: false, orders: 0 };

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
};
