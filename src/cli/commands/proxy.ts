import { type ChildProcessByStdio, spawn } from "node:child_process";
import type { Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import { type Command, Option } from "commander";
import type { Route } from "../../acp/target.js";
import { openProxy, type RetryOptions } from "../../api/open-proxy.js";
import { routeOf } from "../../api/route.js";
import type { AgentLink } from "../../core/link.js";
import type { ProcessRecord } from "../../core/processes.js";
import { systemProcesses } from "../../process/system-processes.js";
import { FrameReader } from "../../rpc/frames.js";
import { witnessing } from "../../witness/processes.js";
import { addRecoveryFlags, addTargetFlags, requireTarget, type TargetFlags, targetFrom } from "../flags.js";
import { LineWriter } from "../line-writer.js";
import { onStopSignals } from "../signals.js";
import { warn } from "../terminal.js";
import {
  dropTerminalLogins,
  isTerminalLogin,
  markTerminalLogins,
  runTerminalLogin,
} from "../terminal-login.js";
import { verifyCommand } from "../user-commands.js";

type ProxyFlags = TargetFlags & Omit<RetryOptions, "verify" | "witness"> & { readonly verify?: string };

const REAPER = fileURLToPath(new URL("../../proxy/reaper.js", import.meta.url));

const HELP = `
Put it where your editor's settings name the agent. It uses no outbox, so any number can run at once.

Examples:
  acp-retry proxy --agent claude
  acp-retry proxy --on-interrupted ask -- opencode acp`;

export function addProxy(program: Command, target: readonly string[]): void {
  const command = program
    .command("proxy")
    .description("stand between an editor and its agent, and bring the agent back when it dies")
    .usage("[options] -- <agent> [args...]")
    .addOption(
      new Option(
        "--on-interrupted <what>",
        "auto continues a witnessed turn, and fails any other; ask leaves those to the user",
      )
        .choices(["auto", "hold", "continue", "ask"])
        .default("auto"),
    );
  addRecoveryFlags(addTargetFlags(command, { protocol: false }))
    .addHelpText("after", HELP)
    .action(() => proxy(command.opts<ProxyFlags>(), target));
}

async function proxy(flags: ProxyFlags, target: readonly string[]): Promise<void> {
  requireTarget(flags, target, "acp-retry proxy");
  const { maxAttempts, timeout, idleTimeout, onSessionLost, onInterrupted, assume } = flags;
  const verify = flags.verify === undefined ? undefined : verifyCommand(flags.verify);
  const options = {
    maxAttempts,
    timeout,
    idleTimeout,
    onSessionLost,
    onInterrupted,
    assume,
    verify,
    onWarning: warn,
  };
  const route = routeOf(targetFrom(flags, target)) as Route;
  const agent = typeof route.way === "function" ? null : route.way;
  if (agent !== null && isTerminalLogin()) {
    process.exitCode = await runTerminalLogin(agent);
    return;
  }
  let reaper: ChildProcessByStdio<Writable, null, null> | undefined;
  const relay = openProxy(route, options, {
    output: new LineWriter(process.stdout),
    adaptGreeting: agent === null ? dropTerminalLogins : markTerminalLogins,
    processes: witnessing({
      ...systemProcesses,
      spawn(command, first, listener, onRecord): AgentLink {
        const tellReaper = (record: ProcessRecord): void => {
          reaper ??= startReaper();
          reaper.stdin.write(`${JSON.stringify(record)}\n`);
        };
        // Before the agent exists, so that a kill at any moment leaves none behind.
        tellReaper(first);
        return systemProcesses.spawn(command, first, listener, (record) => {
          tellReaper(record);
          onRecord(record);
        });
      },
    }),
  });
  let leave: (how: "gently" | "now") => void = () => {};
  const closed = new Promise<void>((resolve) => {
    leave = (how): void => resolve(relay.close(how));
  });
  const frames = new FrameReader({
    message: (message) => relay.receive(message),
    noise: (text) => warn(`skipped input that is not ACP: ${text}`),
    down({ detail }): void {
      warn(detail.replace("the agent", "the client"));
      leave("gently");
    },
  });
  process.stdin.on("data", (chunk: Buffer) => {
    frames.push(chunk);
    process.stdin.pause();
    void relay.drained().then(() => process.stdin.resume());
  });
  process.stdin.on("error", () => leave("gently"));
  process.stdin.on("end", () => {
    frames.end();
    leave("gently");
  });
  process.stdout.on("error", () => leave("gently"));
  await closed.finally(onStopSignals((how) => leave(how)));
  process.stdin.destroy();
  reaper?.kill();
}

function startReaper(): ChildProcessByStdio<Writable, null, null> {
  // In a session of its own, so that a kill of our whole group spares it.
  const reaper = spawn(process.execPath, [REAPER], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    windowsHide: true,
  });
  for (const emitter of [reaper, reaper.stdin]) emitter.on("error", () => {});
  return reaper;
}
