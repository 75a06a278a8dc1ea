// The package as users get it, installed outside the checkout. `npm run test:package` runs this.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after, before, it } from "node:test";
import { pathToFileURL } from "node:url";

const ROOT = resolve(import.meta.dirname, "../..");
const SQLITE = join(ROOT, "node_modules/better-sqlite3");
const scratch = mkdtempSync(join(tmpdir(), "acp-retry-package-"));
const sources = {};

// What `npm run` adds would point the inner npm back at the checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(?!config_)|^npm_config_local/.test(name)),
);
const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, env, encoding: "utf8", stdio: "pipe" });
const tool = (name) => join(ROOT, "node_modules/.bin", name);

/** SQLite can take minutes to compile, so its installer is offered the checkout's binary as a prebuilt one. */
function offerPrebuiltSqlite() {
  const { version } = JSON.parse(readFileSync(join(SQLITE, "package.json"), "utf8"));
  const name = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}`;
  run(SQLITE, "tar", "-czf", join(scratch, `${name}.tar.gz`), "build/Release/better_sqlite3.node");
  env.npm_config_better_sqlite3_local_prebuilds = scratch;
}

before(() => {
  if (process.env.FULL_INSTALL === undefined) offerPrebuiltSqlite();
  const [{ filename }] = JSON.parse(
    run(ROOT, "npm", "pack", "--json", "--foreground-scripts=false", "--pack-destination", scratch),
  );
  sources["a tarball"] = join(scratch, filename);
  // A repository of the files as they stand, so that what is not yet committed is tested too.
  const repository = join(scratch, "repository");
  for (const file of run(ROOT, "git", "ls-files", "-z", "-co", "--exclude-standard")
    .split("\0")
    .filter(Boolean)) {
    cpSync(join(ROOT, file), join(repository, file));
  }
  run(repository, "git", "init", "-q");
  run(repository, "git", "add", ".");
  run(
    repository,
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "commit",
    "-qm",
    "Test",
  );
  sources["a git URL"] = `git+${pathToFileURL(repository)}`;
});
after(() => rmSync(scratch, { recursive: true, force: true }));

it("passes publint and are-the-types-wrong", () => {
  assert.match(run(ROOT, tool("publint"), "--strict", sources["a tarball"]), /All good/);
  assert.match(run(ROOT, tool("attw"), "--profile", "esm-only", sources["a tarball"]), /🟢/);
});

/** None of the view's libraries is installed there, so the page works only if it came built. */
async function checkPage(t, app) {
  const command = join(app, "node_modules/.bin/acp-retry");
  const demo = spawn(command, ["demo", "--ui", "--port", "0"], {
    cwd: app,
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => demo.kill("SIGKILL"));
  const exited = once(demo, "exit");
  const { value: address } = await createInterface(demo.stdout)[Symbol.asyncIterator]().next();
  const { origin, search } = new URL(address);
  const files = [...(await (await fetch(address)).text()).matchAll(/"(\/assets\/[^"]+)"/g)];
  const statuses = files.map(async ([, path]) => (await fetch(origin + path)).status);
  assert.deepEqual(await Promise.all(statuses), [200, 200, 200]);
  const { counts } = await (await fetch(`${origin}/api/overview${search}`)).json();
  assert.ok(counts.completed > 100 && counts.interrupted === 3, JSON.stringify(counts));
  demo.kill("SIGINT");
  assert.deepEqual(await exited, [0, null]);
  const exported = 'console.log(typeof (await import("acp-retry/ui")).createUiHandler)';
  assert.equal(run(app, process.execPath, "--input-type=module", "-e", exported), "function\n");
}

// An install from git first installs every tool that the build has, which takes a minute.
for (const source of process.env.FULL_INSTALL === undefined ? ["a tarball"] : ["a tarball", "a git URL"]) {
  it(`installed from ${source}, runs the demos and the README's example, and has strict types`, async (t) => {
    const app = join(scratch, source.replaceAll(" ", "-"));
    mkdirSync(app);
    writeFileSync(join(app, "package.json"), '{"type": "module", "private": true}');
    run(app, "npm", "install", "--no-audit", "--prefer-offline", sources[source]);

    assert.match(run(app, "npx", "--no-install", "acp-retry", "demo"), /8 of 8 refunded once, 0 twice/);
    await checkPage(t, app);

    const [, example] = /```js\n(import [^\n]*"acp-retry";.*?)```/s.exec(
      readFileSync(join(ROOT, "README.md"), "utf8"),
    );
    for (const name of ["example.mjs", "example.ts"]) writeFileSync(join(app, name), example);
    cpSync(join(ROOT, "examples/agent.mjs"), join(app, "agent.mjs"));
    assert.equal(run(app, process.execPath, "example.mjs"), "completed Done: Refund order 4711\n");

    const types = ["--types", "node", "--typeRoots", join(ROOT, "node_modules/@types")];
    run(
      app,
      tool("tsc"),
      "--noEmit",
      "--strict",
      "--module",
      "nodenext",
      "--target",
      "es2022",
      ...types,
      "example.ts",
    );
  });
}
