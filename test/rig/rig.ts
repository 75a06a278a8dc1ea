// A scratch folder with a scripted agent in it, and the built command and the library to drive it with.
import "../api/environment.mjs";
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { mkdtempSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { booksIn } from "./books.mjs";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const AGENT = fileURLToPath(new URL("scripted-agent.mjs", import.meta.url));
/** Only ends a test that would otherwise hang. */
const PATIENCE_MS = Number(process.env.TEST_PATIENCE_MS ?? 90_000);

export async function until(what, holds) {
  for (const end = Date.now() + PATIENCE_MS; !(await holds()); await delay(10)) {
    assert.ok(Date.now() < end, `gave up waiting for ${what}`);
  }
}

/** Compares only the fields that `expected` names. */
export function assertHas(actual, expected) {
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, actual?.[name]])), expected);
}

/** Prompts whose text is their key. "a1" and "a2" are in the conversation "a"; "solo" is in none. */
export function prompts(...keys) {
  return keys.map((key) => ({ key, conversation: /^([a-z])\d+$/.exec(key)?.[1], prompt: key }));
}

export function rig(t, script = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "acp-retry-test-")));
  const books = booksIn(folder);
  const children = [];
  const outboxes = [];
  const agent = { command: process.execPath, args: [AGENT, folder] };

  const self = {
    folder,
    books,
    agent,
    target: ["--", agent.command, ...agent.args],
    db: join(folder, ".acp-retry", "outbox.db"),
    warnings: [],
    effects: () => books.lines("effects"),
    received: (method) => books.lines("received").filter((message) => message.method === method),
    sent: () => self.received("session/prompt").map(({ params }) => params.prompt.at(-1).text),
    starts: () => self.received("initialize").length,
    mark: (name) => books.add("marks", name),
    marked: (name) => until(`the mark ${name}`, () => books.lines("marks").includes(name)),

    /** The processes that the agents recorded, and that still run. */
    alive() {
      const pids = books.lines("pids");
      if (pids.length === 0) return [];
      const { stdout } = spawnSync("ps", ["-o", "pid=,stat=", "-p", pids.join(",")], { encoding: "utf8" });
      const rows = stdout.split("\n").map((row) => row.trim().split(/\s+/));
      return rows.filter(([pid, stat]) => pid && !stat.startsWith("Z")).map(([pid]) => Number(pid));
    },

    script(next) {
      writeFileSync(books.path("script.next"), JSON.stringify(next));
      renameSync(books.path("script.next"), books.path("script.json"));
    },

    inbox(entries, name = "inbox.jsonl") {
      writeFileSync(books.path(name), entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
      return name;
    },

    /** Starts the command. Awaiting `done` gives its exit and its output. */
    start(args, { node = [], env = {}, cwd = folder } = {}) {
      const child = spawn(process.execPath, [...node, CLI, ...args], {
        cwd,
        env: { ...process.env, ...env },
      });
      children.push(child);
      const output = { stdout: "", stderr: "" };
      for (const name of ["stdout", "stderr"]) {
        child[name].setEncoding("utf8").on("data", (text) => {
          output[name] += text;
        });
      }
      const timer = setTimeout(() => child.kill("SIGKILL"), PATIENCE_MS);
      const done = new Promise((resolve) => {
        child.on("close", (code, signal) => {
          clearTimeout(timer);
          const lines = () =>
            output.stdout
              .split("\n")
              .slice(0, -1)
              .map((line) => JSON.parse(line));
          const records = () => Object.fromEntries(lines().map((record) => [record.key, record]));
          resolve({ ...output, code, signal, lines, records });
        });
      });
      return { child, output, done };
    },

    cli: (...args) => self.start(args).done,
    startRun: (entries, ...flags) =>
      self.start([
        "run",
        self.inbox(entries, `inbox-${children.length}.jsonl`),
        "--format",
        "json",
        ...flags,
        ...self.target,
      ]),

    /** Runs an inbox to its end. Gives the exit code, stderr, and each record under its key. */
    async run(entries, ...flags) {
      const { code, stderr, records } = await self.startRun(entries, ...flags).done;
      return { code, stderr, ...records() };
    },

    async open(options = {}) {
      const onWarning = (message) => self.warnings.push(message);
      // Not at the top: it takes a second to load, and many tests use only the command.
      const { openOutbox } = await import("../../src/index.js");
      const outbox = await openOutbox({ db: self.db, agent, cwd: folder, onWarning, ...options });
      outboxes.push(outbox);
      return outbox;
    },
  };

  self.script(script);
  t.after(async () => {
    for (const child of children) child.kill("SIGKILL");
    const closed = Promise.all(outboxes.map((outbox) => outbox.close()));
    // Only processes whose command line names this test's folder, so that a reused pid is safe.
    for (const pid of self.alive()) {
      const { stdout } = spawnSync("ps", ["-ww", "-o", "command=", "-p", String(pid)], { encoding: "utf8" });
      if (stdout.includes(folder)) spawnSync("kill", ["-KILL", String(pid)]);
    }
    await closed;
    // A server that a later hook stops may write its store back meanwhile. If this threw, that hook would never run.
    await until(`${folder} to go`, () =>
      rm(folder, { recursive: true, force: true }).then(
        () => true,
        () => false,
      ),
    );
  });
  return self;
}

/** Sends the prompts through the library, and gives each settled record under its key. */
export async function deliver(outbox, entries) {
  await Promise.all(entries.map((entry) => outbox.send(entry)));
  const records = await Promise.all(entries.map(({ key }) => outbox.settled(key)));
  return Object.fromEntries(records.map((record) => [record.key, record]));
}

/** The step in which the agent makes this request of its client. */
export const call = (method, params) => `call:${JSON.stringify([method, params])}`;
