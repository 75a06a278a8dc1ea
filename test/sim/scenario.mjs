// What a seed decides before anything runs: the agent, the options, the prompts and the faults.

/** The chance of each fault at each point where it can strike, in a schedule that has it. */
export const FAULTS = {
  "client-dies-before-commit": 0.03,
  "client-dies-after-commit": 0.03,
  "client-dies-after-write": 0.04,
  "client-freezes": 0.008,
  "commit-fails": 0.02,
  "commit-fails-but-lands": 0.02,
  "commit-is-slow": 0.03,
  "ledger-dies-before-commit": 0.03,
  "ledger-dies-after-commit": 0.03,
  "ledger-commit-fails": 0.04,
  "ledger-commit-fails-but-lands": 0.04,
  "ledger-commit-is-slow": 0.04,
  "ledger-is-wiped": 0.8,
  "link-is-cut": 0.03,
  "link-is-cut-and-delivers-late": 0.03,
  "link-goes-silent": 0.008,
  "link-stalls": 0.02,
  "agent-fails-to-start": 0.2,
  "agent-dies": 0.08,
  "launcher-dies": 0.05,
  "agent-errs": 0.07,
  "agent-errs-and-works-on": 0.2,
  "agent-wants-login": 0.02,
  "agent-refuses": 0.25,
  "agent-stops-early": 0.03,
  "agent-signals-failure": 0.03,
  "agent-tells-failure-as-text": 0.02,
  "agent-hangs": 0.02,
  "agent-is-slow": 0.03,
  "command-is-slow": 0.1,
  "command-will-not-die": 0.1,
  "command-escapes": 0.1,
  "command-fails": 0.2,
  "command-is-killed": 0.2,
  "hooks-are-off": 0.3,
  "hooks-stop": 0.2,
  "keeper-loses-the-result": 0.5,
  "load-fails": 0.2,
  "session-is-lost": 0.15,
  "session-is-reset": 0.15,
};

/** Each is drawn by itself. A choice that is listed twice is twice as likely. */
export const TRAITS = {
  client: ["outbox", "outbox", "outbox", "outbox", "proxy"],
  /** Of an outbox. A ledger is always on SQLite. */
  store: [...Array(9).fill("memory"), "sqlite"],
  /** `embedded` is a child process with the ledger inside it. `socket` is out of sight, and has no ledger. */
  route: ["child", "child", "child", "socket", "serve", "serve", "embedded"],
  /** How the agent answers while its model is down. */
  outage: [...Array(47).fill("none"), "bare-errors", "safe-refusals", "retry-after"],
  protocol: [1, 1, 2],
  saves: ["first", "first", "after-speaking", "at-the-end"],
  /** What it does before a side effect. */
  tells: ["asks", "asks", "announces", "nothing"],
  /** Whether it speaks the action boundary. With `hooks` it must prove that in each turn. */
  witness: ["none", "none", "none", "always", "hooks"],
  /** Whether a witnessed child process has keepers for its commands. */
  keeps: [true, true, false],
  /** Whether it says of each tool call that it acts only through the boundary. */
  covers: [true, false],
  speaks: ["first", "last"],
  reopens: ["load", "load", "resume", "never"],
  replays: ["plainly", "plainly", "late", "rechunked"],
  onCancel: ["stops", "erases-the-turn", "works-on"],
  onEndOfInput: ["exits", "claims-success", "works-on"],
  onDenial: ["goes-on", "ends-the-turn"],
  onError: ["forgets", "keeps-the-prompt"],
  onFollowUp: ["checks-first", "repeats", "repeats", "insists"],
  /** On v2. A conformant agent inserts and saves a prompt before all else. */
  inserts: ["first", "late"],
};

/** `focus` fixes some of it: `{ traits, options, faults, rates, budget, prompts, ... }`. `boost` multiplies the rates. */
export function drawScenario(world, focus = {}) {
  const traits = {};
  for (const name in TRAITS) traits[name] = focus.traits?.[name] ?? world.pick(...TRAITS[name]);
  const options = {
    protocol: traits.protocol,
    concurrency: traits.outage === "none" ? world.pick(1, 2) : world.pick(1, 2, 4),
    maxAttempts: world.pick(2, 5, 5),
    idleTimeout: 2,
    backgroundTimeout: world.pick(1, 20),
    // Left out, it is `auto`.
    ...(world.chance(traits.witness === "none" ? 0.8 : 0.3) && {
      onInterrupted: world.pick("hold", "continue", "continue"),
    }),
    onSessionLost: world.pick("hold", "new"),
    assume: trueAssumptions(traits).filter(() => world.chance(0.6)),
    ...(traits.client === "proxy" && world.chance(0.3) && { onInterrupted: "ask" }),
    ...(world.chance(0.2) && { timeout: 3 }),
    ...(world.chance(0.05) && { rate: "2/s" }),
    ...(world.chance(0.2) && { mode: "careful" }),
    ...(world.chance(0.5) && { auth: "key" }),
    ...focus.options,
  };
  const breadth = world.pick(0.15, 0.3, 0.6);
  const faults = focus.faults ?? Object.keys(FAULTS).filter(() => world.chance(breadth));
  for (const name of faults)
    world.rates.set(name, Math.min(((focus.boost ?? 1) * FAULTS[name]) / (2 * breadth), 0.8));
  for (const [name, rate] of Object.entries(focus.rates ?? {})) world.rates.set(name, rate);
  world.budget =
    focus.budget ?? (traits.outage !== "none" && world.chance(0.5) ? 0 : world.pick(1, 2, 3, 4, 6));
  return {
    prompts: drawPrompts(world, traits),
    permissions: world.chance(0.85) ? world.pick("approve-all", "person") : world.pick("deny-all", "default"),
    verifies: world.chance(0.35),
    hasRival: world.chance(0.12),
    orders: world.pick(0, 0, 1, 2),
    ...focus,
    traits,
    options,
  };
}

function trueAssumptions({ protocol, saves, tells, inserts, onError }) {
  const conforms = protocol === 2 && inserts === "first" && saves === "first" && onError === "forgets";
  return [
    ...(saves === "first" ? ["records-before-acting"] : []),
    ...(tells === "asks" ? ["asks-before-acting"] : []),
    ...(conforms ? ["v2-conformant"] : []),
  ];
}

function drawPrompts(world, { outage }) {
  const twins = world.chance(0.25);
  // It takes failures in several conversations to show an outage.
  const isBatch = outage !== "none";
  return Array.from({ length: isBatch ? 7 : world.pick(1, 1, 2, 2, 3) }, (_, index) => ({
    key: `p${index}`,
    conversation: isBatch && index > 1 ? null : world.pick("ada", "ada", "ada", "bob", null),
    text: twins ? "yes" : `Refund order ${index} and tell the customer`,
    effects: Array.from({ length: world.pick(0, 1, 1, 2) }, (_, step) => `effect-${index}-${step}`),
  }));
}
