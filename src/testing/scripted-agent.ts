import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import { ndJsonStream, type Stream } from "@agentclientprotocol/sdk";
import * as z from "zod";
import { check } from "../base/check.js";
import { note, notes, STEPS, type Step } from "./script.js";

const PROGRAM = fileURLToPath(new URL("agent-process.js", import.meta.url));

export interface ScriptedAgent {
  /** Its command line, for `openOutbox`, `withRetry` or your own client. */
  readonly agent: { command: string; args: string[] };
  /** Starts it, and gives its stdio. It exits when the stream is closed. */
  connect(): Stream;
  /** The text of each prompt that reached it, over all its starts. */
  received(): string[];
  /** The same for each time that it acted. */
  effects(): string[];
  /** Deletes its files. */
  remove(): void;
}

/** An ACP agent in a process of its own. Its first turn takes the first list of steps, and so on; later ones succeed. */
export function scriptedAgent(turns: readonly (readonly Step[])[] = []): ScriptedAgent {
  check(z.array(z.array(z.enum(STEPS))), turns, "turns");
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-agent-"));
  for (const steps of turns) note(folder, "turns", steps);
  const agent = { command: process.execPath, args: [PROGRAM, folder] };
  return {
    agent,
    connect(): Stream {
      const { stdin, stdout } = spawn(agent.command, agent.args, { stdio: ["pipe", "pipe", "inherit"] });
      // The SDK's stream does not pass a close on to the pipe. What was written just before it still goes first.
      stdout.on("close", () => setImmediate(() => stdin.end()));
      return ndJsonStream(Writable.toWeb(stdin), Readable.toWeb(stdout) as ReadableStream<Uint8Array>);
    },
    received: () => notes(folder, "received"),
    effects: () => notes(folder, "effects"),
    remove: () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }),
  };
}
