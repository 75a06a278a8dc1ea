// The user's answer to a call that waits: approve and deny.
import type { Command } from "commander";
import { currentUser } from "../../api/environment.js";
import { type Reply, waitingIn } from "../../core/approvals.js";
import { recordOf } from "../../core/record.js";
import { phaseOf } from "../../core/states.js";
import type { Outbox } from "../../delivery/outbox.js";
import { describeCall } from "../approvals.js";
import { commandFor } from "../explain.js";
import type { GlobalFlags } from "../flags.js";
import { withOutbox } from "../outbox-from-flags.js";
import { log, print, printJson } from "../terminal.js";

interface AnswerFlags extends GlobalFlags {
  readonly id?: string;
  readonly by?: string;
}

export function addApprove(program: Command): void {
  addAnswer(program, "approve", "let a call that waits because of --ask run, once");
}

export function addDeny(program: Command): void {
  addAnswer(program, "deny", "refuse a call that waits; the agent is told, and its turn goes on");
}

function addAnswer(program: Command, verdict: Reply["verdict"], description: string): void {
  const help = `
"acp-retry status" lists the calls that wait, each with its id.

Examples:
  acp-retry ${verdict} ticket-4711
  acp-retry ${verdict} ticket-4711 --id 3f9a01c2 --by ada`;
  const command = program
    .command(verdict)
    .description(description)
    .argument("<key>")
    .option("--id <id>", "the call that you saw; the answer is refused if that no longer waits")
    .option("--by <name>", "who answers, for the timeline (default: your user name)")
    .addHelpText("after", help)
    .action((key: string) => {
      const flags = command.optsWithGlobals<AnswerFlags>();
      return withOutbox(flags, "decide", "error", (outbox) => answer(outbox, key, verdict, flags));
    });
}

async function answer(
  outbox: Outbox,
  key: string,
  verdict: Reply["verdict"],
  flags: AnswerFlags,
): Promise<void> {
  const waiting = waitingIn(await outbox.read(key));
  // By its id, so that the call which we print is the one that was answered.
  const id = flags.id ?? (waiting.length === 1 ? waiting[0]?.id : undefined) ?? null;
  const view = await outbox.answer(key, id, verdict, flags.by || currentUser());
  if (flags.format === "json") printJson(recordOf(view));
  if (flags.format !== "text") return;
  print(`${key}: ${verdict === "approve" ? "approved" : "denied"}`);
  for (const approval of waiting) if (approval.id === id) print(describeCall(approval));
  if (phaseOf(view.prompt.state) === "held") {
    const next = commandFor("resolve", key, flags.db, "--continue");
    log(`The prompt is held, so the answer is kept for its follow-up.\n  Next: ${next}`);
  } else log("The run that has the prompt acts on the answer, or else the next one does.");
}
