// Runs each sample in docs/a2a.md against the example agent.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { it } from "node:test";
import { fileURLToPath } from "node:url";
import { CLI, rig } from "../rig/rig.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const read = (path) => readFileSync(join(ROOT, path), "utf8");

it("does what docs/a2a.md shows", async (t) => {
  // Before the rig's own hook, or the agent would write its ledger back into the folder that is being removed.
  t.after(() => agent.kill("SIGKILL"));
  const { folder, books } = rig(t);
  symlinkSync(join(ROOT, "examples"), books.path("examples"));
  mkdirSync(books.path("node_modules"));
  symlinkSync(ROOT, books.path("node_modules/acp-retry"));
  const blocks = [...read("docs/a2a.md").matchAll(/^```(\w+)\n(.*?)^```/gms)];
  const [[, , start], ...samples] = blocks;

  const agent = spawn(process.execPath, start.trim().split(" ").slice(1), {
    cwd: folder,
    env: { ...process.env, PORT: "0" },
  });
  const [url] = /http\S+/.exec(String((await once(agent.stdout, "data"))[0]));

  const shell = (line) =>
    new Promise((resolve) => {
      const command = line.replaceAll("npx acp-retry", `"${process.execPath}" "${CLI}"`);
      execFile("sh", ["-ec", command], { cwd: folder }, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, stdout, stderr }),
      );
    });
  let printed = "";
  for (const [, language, sample] of samples) {
    const text = sample.replaceAll("http://127.0.0.1:4100", url);
    if (language === "text") {
      const pattern = text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\w+…/g, "[\\w-]+");
      assert.match(printed, new RegExp(pattern));
    } else if (text.includes("withDeduplication")) {
      const example = read("examples/a2a-agent.mjs").split("\n");
      for (const line of text.split("\n")) assert.ok(example.includes(line), `the example lacks: ${line}`);
    } else {
      if (language === "js") writeFileSync(books.path("sample.mjs"), text);
      const { code, stdout, stderr } = await shell(
        language === "js" ? `"${process.execPath}" sample.mjs` : text,
      );
      assert.equal(code, text.includes("diagnose --log") ? 6 : 0, stderr);
      printed = stdout;
    }
  }
  assert.equal(books.text("refunds.log"), "4711\n4712\n");
});
