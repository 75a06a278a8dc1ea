// Runs each page's samples in order, in a scratch folder, where a small agent stands in for the real ones.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { describe, it } from "node:test";
import { ndJsonStream, RequestError } from "@agentclientprotocol/sdk";
import { verdictOf } from "../../src/index.js";
import { rawClient } from "../rig/raw-client.js";
import { CLI, rig, until } from "../rig/rig.js";
import { PAGES, ROOT, read, samplesIn } from "./pages.js";

/** These have tests of their own: in test/a2a, test/spec and tls.test.ts. */
const ELSEWHERE = ["docs/a2a.md", "spec/examples.md", "nginx", "mermaid"];
const SCRIPTS = Object.keys(JSON.parse(read("package.json")).scripts);
const AGENTS = ["gemini", "opencode", "codex-acp", "claude-agent-acp"];

function stage(t) {
  const { folder, books } = rig(t);
  const put = (name, text) => writeFileSync(books.path(name), text, { mode: 0o755 });
  for (const name of ["bin", "node_modules"]) mkdirSync(books.path(name));
  symlinkSync(ROOT, books.path("node_modules/acp-retry"));
  symlinkSync(join(ROOT, "examples"), books.path("examples"));
  symlinkSync(join(ROOT, "examples/agent.mjs"), books.path("agent.mjs"));
  symlinkSync(CLI, books.path("bin/acp-retry"));
  put("bin/npx", '#!/bin/sh\nexec "$@"\n');
  const starter = (agent) => `#!/bin/sh\nexec node "${join(ROOT, agent)}" "${folder}"\n`;
  for (const name of AGENTS) put(`bin/${name}`, starter("examples/agent.mjs"));
  put("my-agent", starter("test/check/agent.mjs"));
  put("is-done", "#!/bin/sh\necho not-done\n");
  books.add("marks", "go on");
  put("inbox.jsonl", read("examples/inbox.jsonl"));
  const options = { cwd: folder, env: { PATH: `${books.path("bin")}:${process.env.PATH}`, HOME: folder } };
  const children = [];
  const start = (line) => {
    const child = spawn("sh", ["-c", `exec env ${line}`], options);
    children.push({ child, exited: once(child, "exit") });
    t.after(() => child.kill());
    return child;
  };
  const run = async (line, input = "", code = 0) => {
    const child = start(line);
    child.stdin.on("error", () => {}).end(input);
    const [stdout, stderr] = await Promise.all(
      [child.stdout, child.stderr].map((output) => output.toArray()),
    );
    assert.equal(child.exitCode ?? (await once(child, "exit"))[0], code, `${line}\n${stderr.join("")}`);
    return stdout.join("");
  };
  /** An outbox belongs to one agent, so each sample starts with none, and with no memory of one. */
  const clear = async () => {
    for (const { child, exited } of children.splice(0)) {
      child.kill();
      await exited;
    }
    for (const name of [".acp-retry", ".local"]) rmSync(books.path(name), { recursive: true, force: true });
  };
  return { books, put, start, run, clear };
}

/** Gives what the line printed. */
async function runLine(line, { books, start, run }) {
  const script = /^npm (?:run (?:-s )?)?(?!install)(\S+)/.exec(line)?.[1];
  // The project's own scripts are run by CI. The lines that install an agent and log in to it need the network.
  if (script !== undefined) assert.ok(SCRIPTS.includes(script), line);
  if (/^(npm|export) /.test(line)) return "";
  if (!/# (stays up|in another terminal)$/.test(line))
    return run(line, "", Number(/# exits (\d+)$/.exec(line)?.[1] ?? 0));
  start(line);
  const made = line.includes(" serve ") ? "agent.sock" : ".acp-retry/outbox.db";
  await until(made, () => existsSync(books.path(made)));
  if (line.includes(" --ask "))
    await until("the question", async () => (await run("acp-retry status")).includes("waiting for approval"));
  return "";
}

/** A duration, a time of day and "…" each stand for any text. */
const patternOf = (output) =>
  output.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\d+\\\.\d s|\d\d:\d\d:\d\d|…/g, ".+");

const RUNNERS = {
  /** Output that the tests of its own command compare. */
  text() {},
  "text output"(code, _stage, printed) {
    assert.match(printed, new RegExp(patternOf(code)));
  },
  async sh(code, stage) {
    let printed = "";
    for (const line of code
      .replaceAll("\\\n", "")
      .trim()
      .split(/\n| && /))
      printed += await runLine(line, stage);
    return printed;
  },
  async jsonl(code, { books, put, run }) {
    mkdirSync(books.path("reports"));
    put("sample.jsonl", code);
    await run("acp-retry run sample.jsonl --approve-all -- gemini");
  },
  async js(code, { put, run }) {
    if (code.startsWith("throw")) {
      const isSafe = (error) => verdictOf(error).verdict === "safe-to-resend";
      return assert.throws(() => new Function("RequestError", code)(RequestError), isSafe);
    }
    put("sample.mjs", code);
    if (!code.includes("not-done")) return run("node sample.mjs");
    put("refunds.log", "one\n");
    const said = await Promise.all(["one", "two"].map((key) => run("./sample.mjs", JSON.stringify({ key }))));
    assert.deepEqual(said, ["done\n", "not-done\n"]);
  },
  async json(code, { start }) {
    for (const { command, args } of Object.values(JSON.parse(code).agent_servers ?? {})) {
      const { stdin, stdout } = start([command, ...args].join(" ").replaceAll("/usr/local/bin/", ""));
      const client = await rawClient(ndJsonStream(Writable.toWeb(stdin), Readable.toWeb(stdout)));
      assert.equal(typeof (await client.newSession()), "string");
    }
  },
  /** The examples are run by their own tests. */
  diff(code) {
    const examples = ["editor/before", "editor/after", "agent", "ledger-agent", "witnessed-agent"].map(
      (name) => read(`examples/${name}.mjs`),
    );
    for (const line of code.split("\n").filter((each) => each.startsWith("+"))) {
      assert.ok(
        examples.some((example) => example.includes(line.slice(1))),
        line,
      );
    }
  },
};

describe("the samples run", { concurrency: 2 }, () => {
  for (const page of PAGES.filter((each) => !ELSEWHERE.includes(each))) {
    const samples = samplesIn(page).filter(({ language }) => !ELSEWHERE.includes(language));
    if (samples.every(({ language }) => language === "text")) continue;
    it(`in ${page}`, async (t) => {
      const scratch = stage(t);
      let printed = "";
      for (const { language, code } of samples) {
        printed = await RUNNERS[language](code, scratch, printed);
        await scratch.clear();
      }
    });
  }
});
