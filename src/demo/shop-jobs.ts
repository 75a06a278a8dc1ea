// The work in the outbox of `demo --ui`: what each prompt asks, and what the scripted agent does about it.

export interface ShopCall {
  readonly kind: "read" | "edit" | "execute";
  readonly title: string;
  readonly output?: string;
  readonly exitCode?: number;
  readonly diff?: { readonly path: string; readonly oldText: string; readonly newText: string };
}

export interface Job {
  readonly key: string;
  readonly prompt: string;
  readonly opening: string;
  readonly calls: readonly ShopCall[];
  readonly closing: string;
  /** It strikes the first attempt, at its last call. */
  readonly fault: "dies-after" | "dies-in" | "fails-in" | undefined;
}

const FAULTS: Readonly<Record<number, Job["fault"]>> = {
  21: "dies-after",
  46: "dies-in",
  73: "fails-in",
  97: "dies-in",
  115: "dies-after",
};
const COMPLAINTS = ["it arrived broken", "it was charged twice", "it never came", "the size was wrong"];

/** Every fifth job mends code, and the others refund. */
export function jobNumbered(number: number): Job {
  return { ...(number % 5 === 0 ? fix(number) : refund(number)), fault: FAULTS[number] };
}

/** Its last command waits for approval. */
export const RELEASE: Job = {
  key: "release-2.4",
  prompt: "Release version 2.4 to production, if the tests pass.",
  opening: "I will run the tests, and then deploy.",
  calls: [
    { kind: "execute", title: "npm test", output: "48 passed" },
    {
      kind: "execute",
      title: "shop deploy --env production --version 2.4",
      output: "2.4 is live on 3 hosts.",
    },
  ],
  closing: "Version 2.4 is in production.",
  fault: undefined,
};

export function jobAskedIn(text: string): Job {
  if (text.includes(RELEASE.prompt)) return RELEASE;
  const [, order, bug] = /Refund order (\d+)|Fix bug (\d+)/.exec(text) ?? [];
  return jobNumbered(order === undefined ? Number(bug) - 200 : Number(order) - 4700);
}

function refund(number: number): Omit<Job, "fault"> {
  const order = 4700 + number;
  const amount = `${12 + ((number * 37) % 80)}.90`;
  return {
    key: `refund-${order}`,
    prompt: `Refund order ${order}: ${COMPLAINTS[number % COMPLAINTS.length]}.`,
    opening: "I will look the order up, and refund it if it was paid for.",
    calls: [
      { kind: "read", title: `Read orders/${order}.json`, output: `{"status": "paid", "total": ${amount}}` },
      {
        kind: "execute",
        title: `shop refund --order ${order} --amount ${amount}`,
        output: `Refunded ${amount} EUR to the card ending in ${1000 + number * 7}.`,
      },
    ],
    closing: `Order ${order} is refunded: ${amount} EUR.`,
  };
}

function fix(number: number): Omit<Job, "fault"> {
  const bug = 200 + number;
  const code = (result: string): string =>
    `export function total(cart) {\n  const sum = cart.items.reduce(addPrice, 0);\n  return ${result};\n}\n`;
  const diff = { path: "src/total.js", oldText: code("sum * TAX"), newText: code("roundToCents(sum * TAX)") };
  return {
    key: `bug-${bug}`,
    prompt: `Fix bug ${bug}: the total at checkout is a cent off. Commit the fix.`,
    opening: "First I will run the tests, to see the bug.",
    calls: [
      { kind: "execute", title: "npm test -- total", output: "expected 10.70, got 10.699999", exitCode: 1 },
      { kind: "edit", title: "Edit src/total.js", diff },
      { kind: "execute", title: "npm test", output: "48 passed" },
      { kind: "execute", title: `git commit -am "Round the total (bug ${bug})"`, output: "1 file changed" },
    ],
    closing: "The total is now rounded to cents. The tests pass, and the fix is committed.",
  };
}
