// Bugs to plant in a scratch copy of the built product. Each `find` must match exactly once.
// `focus` narrows the schedules to those in which the bug can show, so that CI finds it quickly.
export const BUGS = [
  {
    name: "write-before-commit",
    focus: { faults: ["client-dies-after-write", "client-dies-before-commit"] },
    edits: [
      {
        file: "delivery/deliver.js",
        find: /await (claimed\.change\(.*beginAttempt.*\));/,
        put: `void $1.catch(supervisor.run.fail);
          claimed.view = { ...claimed.view, ...beginAttempt(claimed.view, plan) };`,
      },
    ],
  },
  {
    name: "trust-in-absent-replay",
    focus: { faults: ["agent-dies"], traits: { route: "child", tells: "nothing", saves: "at-the-end" } },
    edits: [{ file: "core/recovery.js", find: /if \(covered\)/, put: "if (true)" }],
  },
  {
    name: "no-fence",
    focus: { faults: ["link-is-cut-and-delivers-late"], traits: { route: "serve" } },
    edits: [
      { file: "core/ledger.js", find: /export function fence\(entry, attempt\) \{/, put: "$& return entry;" },
    ],
  },
  {
    name: "no-epoch-check",
    focus: { faults: ["client-freezes"] },
    edits: [{ file: "store/rules.js", find: /export function checkLease\(.*\) \{/, put: "$& return;" }],
  },
  {
    name: "grant-before-commit",
    focus: { faults: ["client-dies-after-write", "client-dies-before-commit"], traits: { tells: "asks" } },
    edits: [
      {
        file: "delivery/turn-journal.js",
        find: /async grant\(request, always, isClosing\) \{/,
        put: `$& void this.commitGrant(request, always, isClosing); return !isClosing(); }
          async commitGrant(request, always, isClosing) {`,
      },
    ],
  },
];
