// The agent of `demo --ui`. It reports its actions as a witnessed agent does, and really runs none of them.
// It runs as a process of its own: shop-agent.js FOLDER STEP_MS
import { randomUUID } from "node:crypto";
import { Readable, Writable } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import {
  agent,
  ndJsonStream,
  PROTOCOL_VERSION,
  RequestError,
  type SessionUpdate,
  type ToolCallContent,
} from "@agentclientprotocol/sdk";
import { ACTION, ACTION_RESULT, type ActionAnswer } from "../core/actions.js";
import { read, write } from "./script.js";
import { type Job, jobAskedIn, type ShopCall } from "./shop-jobs.js";

const folder = process.argv[2] as string;
/** How long a step takes. The outbox's past is made with no waits. */
const stepMs = Number(process.argv[3]);

interface Client {
  notify(method: string, params: object): Promise<void>;
  request(method: string, params: object): Promise<unknown>;
}

class Turn {
  constructor(
    private readonly client: Client,
    private readonly sessionId: string,
  ) {}

  async run(job: Job, isFollowUp: boolean): Promise<void> {
    const isAgain = read(folder, "begun").includes(job.key);
    write(folder, "begun", job.key);
    await this.say(isFollowUp ? "I was cut short. I will see what is left to do. " : job.opening);
    for (const call of isFollowUp ? [] : job.calls) {
      const fault = call === job.calls.at(-1) && !isAgain ? job.fault : undefined;
      if (!(await this.perform(call, fault))) return this.say("That was not allowed, so I have stopped.");
      if (fault === "dies-after") await this.die();
    }
    await this.say(job.closing);
  }

  /** Gives false if the client does not let it run. */
  private async perform(call: ShopCall, fault: Job["fault"]): Promise<boolean> {
    const { sessionId, client } = this;
    const { kind, title, output, diff, exitCode = kind === "execute" ? 0 : undefined } = call;
    const toolCallId = randomUUID();
    const input = kind === "execute" ? { command: title } : undefined;
    await this.tell({
      sessionUpdate: "tool_call",
      toolCallId,
      kind,
      title,
      status: "in_progress",
      rawInput: input,
    });
    const asked = { sessionId, toolCallId, kind, title, input: input ?? title };
    const hasEffect = kind !== "read";
    if (hasEffect && !((await client.request(ACTION, asked)) as ActionAnswer).run) {
      await this.tell({ sessionUpdate: "tool_call_update", toolCallId, status: "failed" });
      return false;
    }
    await delay(stepMs);
    if (fault === "dies-in") await this.die();
    if (fault === "fails-in") throw new RequestError(-32603, "The connection to the tool was reset");
    const status = exitCode ? "failed" : "completed";
    if (hasEffect) await client.notify(ACTION_RESULT, { sessionId, toolCallId, status, exitCode, output });
    const content: ToolCallContent[] = [
      diff ? { type: "diff", ...diff } : { type: "content", content: { type: "text", text: output ?? "" } },
    ];
    await this.tell({ sessionUpdate: "tool_call_update", toolCallId, status, content });
    return true;
  }

  private async say(text: string): Promise<void> {
    for (const word of stepMs === 0 ? [text] : text.split(/(?<= )/)) {
      await this.tell({ sessionUpdate: "agent_message_chunk", content: { type: "text", text: word } });
      await delay(stepMs / 20);
    }
  }

  tell(update: SessionUpdate): Promise<void> {
    return this.client.notify("session/update", { sessionId: this.sessionId, update });
  }

  private die(): Promise<never> {
    process.stdout.write("", () => process.kill(process.pid, "SIGKILL"));
    return new Promise(() => {});
  }
}

agent({ name: "shop-agent" })
  .onRequest("initialize", () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: { _meta: { "acp-retry": { version: 1, actions: true } } },
  }))
  .onRequest("session/new", () => ({ sessionId: randomUUID() }))
  .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
    const job = jobAskedIn(JSON.stringify(prompt));
    const turn = new Turn(client, sessionId);
    // A follow-up has a preface in front of the prompt.
    await turn.run(job, prompt.length > 1);
    const cost = { amount: 0.02 * job.calls.length, currency: "USD" };
    await turn.tell({ sessionUpdate: "usage_update", used: 9_000, size: 200_000, cost });
    return { stopReason: "end_turn" as const };
  })
  .connect(
    ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>),
  );
