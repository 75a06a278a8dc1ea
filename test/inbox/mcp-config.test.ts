// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the settings files have variables of this form
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { type TestContext, test } from "node:test";
import { readMcpConfig } from "../../src/cli/mcp/config.js";

const SECRET = "hunter2";
const URL = "https://shop.example/mcp";

/** A home, a project, another folder to work in, and a PATH that has one program, `shop`. */
function machine(t: TestContext) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "mcp-")));
  t.after(() => rmSync(root, { recursive: true }));
  const path = (name: string) => join(root, name);
  function write(name: string, content: unknown) {
    mkdirSync(dirname(path(name)), { recursive: true });
    const isRaw = typeof content === "string" || Buffer.isBuffer(content);
    writeFileSync(path(name), isRaw ? content : JSON.stringify(content), { mode: 0o755 });
    return path(name);
  }
  const shop = write("bin/shop", '#!/bin/sh\npwd\nprintf "%s\\n" "$@"\n');
  const warnings: string[] = [];
  function read(name: string, content: unknown, env = {}, options = {}) {
    return readMcpConfig(write(name, content), {
      cwd: path("work"),
      home: path("home"),
      env: { PATH: path("bin"), ...env },
      warn: (message) => warnings.push(message),
      ...options,
    });
  }
  const one = (server: object, env = {}, name = "mcp.json") =>
    read(name, { mcpServers: { shop: server } }, env)[0];
  return { path, write, read, one, shop, warnings };
}

const names = (servers) => servers.map(({ name }) => name);
const values = (pairs) => Object.fromEntries(pairs.map(({ name, value }) => [name, value]));

function refuses(action: () => unknown, message: RegExp): void {
  assert.throws(action, (error: Error & { code: string }) => {
    assert.equal(error.code, "bad-input");
    assert.match(error.message, message);
    assert.ok(!error.message.toLowerCase().includes(SECRET), error.message);
    return true;
  });
}

test("finds the servers under each product's key", (t) => {
  const m = machine(t);
  const servers = { shop: { command: "shop" } };
  for (const file of [
    { mcpServers: servers, theme: "dark" },
    { servers, inputs: [] },
    { mcp: { servers }, "editor.tabSize": 2 },
    { "mcp.servers": servers },
    { settings: { mcp: { servers } } },
    { customizations: { vscode: { mcp: { servers } } } },
    { context_servers: { shop: { source: "custom", command: "shop", args: [], env: null } } },
    { context_servers: { shop: { command: { path: "shop", args: [], env: null }, settings: {} } } },
    { projects: { [m.path("work")]: { mcpServers: servers }, "/other": { mcpServers: { b: {} } } } },
    { mcpServers: servers, servers: { shop: { url: URL } } },
  ]) {
    assert.deepEqual(m.read("mcp.json", file), [{ name: "shop", command: m.shop, args: [], env: [] }]);
  }
  assert.deepEqual(m.warnings, []);
  assert.deepEqual(m.read("mcp.json", { mcpServers: {} }), []);
  refuses(() => m.read("mcp.json", { theme: "dark" }), /names no MCP servers/);
});

test("reads comments and trailing commas in UTF-8 and UTF-16, and refuses other bytes", (t) => {
  const m = machine(t);
  const text = `// mine\r\n{"servers": {/* one */ "café": {"url": "${URL}",},},}`;
  for (const marked of [text, `\uFEFF${text}`]) {
    for (const bytes of [marked, Buffer.from(marked, "utf16le"), Buffer.from(marked, "utf16le").swap16()]) {
      assert.deepEqual(m.read("mcp.json", bytes), [{ name: "café", type: "http", url: URL, headers: [] }]);
    }
  }
  refuses(() => m.read("mcp.json", Buffer.from(text, "latin1")), /Save it as UTF-8/);
  refuses(() => m.read("mcp.json", `{"servers": {\n"a": {"env": {"K": ${SECRET}}}}}`), /line 2, column 20/);
  refuses(() => m.read("mcp.json", "```json\n{}\n```"), /line 1, column 1: remove the Markdown fence/);
  refuses(() => m.read("mcp.json", ""), /not valid JSON at line 1/);
});

test("sends ACP's own list as it is written", (t) => {
  const m = machine(t);
  const list = [
    { name: "a", command: "shop", args: ["${X}"], env: [{ name: "A", value: "$B" }], _meta: { n: 1 } },
    { name: "b", type: "sse", url: URL, headers: [{ name: "H", value: "v" }] },
  ];
  assert.deepEqual(m.read("mcp.json", list), list);
  assert.deepEqual(m.read("mcp.json", { mcpServers: list }), list);
  refuses(() => m.read("mcp.json", [list[0], { command: "shop" }]), /server 2: "name" is missing/);
});

test("knows each name for a URL and a transport", (t) => {
  const m = machine(t);
  const events = "https://shop.example/sse?team=1";
  for (const [server, type, url] of [
    [{ url: URL }, "http", URL],
    [{ url: events }, "sse", events],
    [{ url: events, type: "http" }, "http", events],
    [{ url: URL, type: "sse" }, "sse", URL],
    [{ url: URL, transport: "sse" }, "sse", URL],
    [{ url: URL, type: "streamable-http" }, "http", URL],
    [{ url: URL, type: "streamableHttp" }, "http", URL],
    [{ httpUrl: URL, url: events }, "http", URL],
    [{ serverUrl: URL }, "http", URL],
  ]) {
    assert.deepEqual(m.one(server), { name: "shop", type, url, headers: [] });
  }
});

test("keeps the spelling of numbers and booleans", (t) => {
  const env = '{"V": 3.10, "ID": 12000000000000000001, "ON": true, "GONE": null}';
  const text = `{"servers": {"a": {"command": "shop", "args": ["-p", 80, 1.0], "env": ${env}}}}`;
  const [server] = machine(t).read("mcp.json", text);
  assert.deepEqual(server.args, ["-p", "80", "1.0"]);
  assert.deepEqual(values(server.env), { V: "3.10", ID: "12000000000000000001", ON: "true" });
});

test("expands each product's variables, once", (t) => {
  const m = machine(t);
  const cases = {
    "${A}-${env:A}": "a-a",
    "${A:-x} ${NO:-x:y} [${NO:-}] ${NO:-${A}}": "a x:y [] a",
    "${TRICKY}": "${A} $A $&",
    "${workspaceFolder}${/}${workspaceFolderBasename}": m.path("app/app"),
    "${userHome}${pathSeparator}x": m.path("home/x"),
    "${CLAUDE_PROJECT_DIR}": m.path("app"),
    "${1} ${F%.txt} 5$": "${1} ${F%.txt} 5$",
  };
  const env = { A: "a", TRICKY: "${A} $A $&" };
  for (const file of [".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", ".gemini/settings.json"]) {
    assert.deepEqual(
      m.one({ command: "shop", args: Object.keys(cases) }, env, `app/${file}`).args,
      Object.values(cases),
    );
  }
  const remote = m.one(
    { url: "${BASE}/mcp", headers: { Key: "Bearer ${env:A}" } },
    { ...env, BASE: "http://b" },
  );
  assert.deepEqual([remote.url, values(remote.headers)], ["http://b/mcp", { Key: "Bearer a" }]);
  const global = m.one({ command: "shop", args: ["${workspaceFolder}"] }, {}, "home/.cursor/mcp.json");
  assert.deepEqual(global.args, [m.path("work")]);
});

test("takes $NAME for a variable only where it is meant as one", (t) => {
  const m = machine(t);
  const server = { command: "shop", args: ["$A", "x$A/y"] };
  assert.deepEqual(m.one(server, { A: "a" }, ".gemini/settings.json").args, ["a", "xa/y"]);
  assert.deepEqual(m.one({ ...server, trust: false }, { A: "a" }).args, ["a", "xa/y"]);
  assert.deepEqual(m.one(server, { A: "a" }).args, ["a", "x$A/y"]);
  assert.deepEqual(m.one(server, { A: "a" }, ".mcp.json").args, server.args);
});

test("leaves a variable of the server's own environment for the server to look up", (t) => {
  const m = machine(t);
  const server = { command: "shop", args: ["Authorization:${AUTH}"], env: { AUTH: SECRET } };
  assert.deepEqual(m.one(server).args, server.args);
  assert.deepEqual(m.one(server, { AUTH: "other" }, "claude_desktop_config.json").args, server.args);
});

test("names the server and the field that is wrong, and no secret", (t) => {
  const m = machine(t);
  const command = "shop";
  for (const [server, message] of [
    [{ command, env: { K: `${SECRET}\${NO}` } }, '"env.K" uses the variable NO, which is not set'],
    [{ command, env: { K: "${env:NO}" } }, '"env.K" uses the variable NO'],
    [{ command, env: { K: "${toString}" } }, '"env.K" uses the variable toString'],
    [{ command, env: { K: "$NO" } }, '"env.K" uses the variable NO'],
    [{ command, trust: true, env: { K: `a$${SECRET.toUpperCase()}` } }, '"env.K" has a \\$'],
    [{ command, args: [SECRET, "${input:api-key}"] }, '"args.1" uses .*only the editor'],
    [{ command: "${config:python.path}" }, '"command" uses .*only the editor'],
    [{ command, env: { K: [SECRET] } }, '"env.K" must be text'],
    [{ command, env: [`K=${SECRET}`] }, '"env.0" must be text'],
    [{ command, args: SECRET }, '"args" must be a list'],
    [{ command, disabled: "yes" }, '"disabled" must be true or false'],
    [{ command, envFile: "none" }, '"envFile" cannot be read'],
    [{ command, cwd: "none" }, '"cwd" is not a folder'],
    [{ command: `shop --key "${SECRET}"` }, '"command" has quoted arguments'],
    [{ url: `shop.example/${SECRET}` }, '"url" must be an http'],
    [{ url: URL, type: "ws" }, '"type" must be stdio, http or sse'],
    [{ type: "http" }, '"url" is missing'],
    [{}, '"command" is missing'],
  ]) {
    refuses(() => m.one(server), new RegExp(`mcp.json: server "shop": ${message}`));
  }
  refuses(() => m.read("settings.json", { context_servers: { a: { settings: {} } } }), /"a".*only Zed/);
});

test("reads envFile without expanding it, and lets env win", (t) => {
  const m = machine(t);
  m.write("app/.env", '\uFEFFA=file\r\n# note\r\nexport B="two ${A}"\r\nC=3\r\n');
  const server = m.one(
    { command: "shop", envFile: ".env", env: { A: "own", C: null } },
    {},
    "app/.vscode/mcp.json",
  );
  assert.deepEqual(values(server.env), { A: "own", B: "two ${A}" });
});

test("leaves out a server that is turned off, whatever else is wrong with it", (t) => {
  const m = machine(t);
  const [on, off] = [{ command: "shop" }, { command: "${input:x}", excludeTools: ["drop"] }];
  const mcpServers = { on, off };
  for (const file of [
    { mcpServers: { on, off: { ...off, disabled: true } } },
    { context_servers: { on, off: { enabled: false, settings: {} } } },
    { mcpServers, mcp: { excluded: ["OFF"] } },
    { mcpServers, mcp: { allowed: ["on"] } },
    { mcpServers, excludeMCPServers: ["off"] },
    { mcpServers, allowMCPServers: ["on"] },
    { mcpServers, projects: { [m.path("work")]: { disabledMcpServers: ["off"] } } },
  ]) {
    assert.deepEqual(names(m.read("mcp.json", file)), ["on"], JSON.stringify(file));
  }
  for (const [file, other, content] of [
    ["app/.mcp.json", "app/.claude/settings.local.json", { disabledMcpjsonServers: ["off"] }],
    ["app/.mcp.json", "app/.claude/settings.json", { permissions: { deny: ["mcp__off"] } }],
    [
      "app/.mcp.json",
      "home/.claude.json",
      { projects: { [m.path("app")]: { disabledMcpServers: ["off"] } } },
    ],
    ["app/.gemini/settings.json", "home/.gemini/mcp-server-enablement.json", { off: { enabled: false } }],
  ]) {
    m.write(other, content);
    assert.deepEqual(names(m.read(file, { mcpServers })), ["on"], other);
    rmSync(m.path(other));
  }
});

test("refuses a restriction that ACP cannot carry, and takes one that restricts nothing", (t) => {
  const m = machine(t);
  const shop = { command: "shop" };
  for (const setting of [
    { excludeTools: ["drop"] },
    { includeTools: [] },
    { disabledTools: ["drop"] },
    { tools: ["read"] },
    { sandboxEnabled: true },
  ]) {
    refuses(() => m.one({ ...shop, ...setting }), new RegExp(`"shop": "${Object.keys(setting)}" restricts`));
  }
  for (const rules of [
    { permissions: { deny: ["mcp__shop__drop"] } },
    { tools: { exclude: ["shop__drop"] } },
    { agent: { tool_permissions: { tools: { "mcp:shop:drop": { default: "deny" } } } } },
    { agent: { profiles: { write: { context_servers: { shop: { tools: { drop: false } } } } } } },
  ]) {
    refuses(() => m.read("mcp.json", { mcpServers: { shop }, ...rules }), /"shop": .* restricts/);
  }
  const harmless = { excludeTools: [], tools: ["*"], sandboxEnabled: false, timeout: 5, autoApprove: ["a"] };
  assert.deepEqual(m.one({ ...shop, ...harmless }), { name: "shop", command: m.shop, args: [], env: [] });
  m.one({ url: URL, oauth: { clientSecret: SECRET } });
  assert.equal(m.warnings.length, 1);
  assert.match(m.warnings[0], /"shop": ACP cannot pass on "oauth"/);
});

test("makes a command absolute, unless the agent may have another PATH", (t) => {
  const m = machine(t);
  const [local, own, spaced] = ["app/tools/run", "home/own/shop", "app/my tools/run"].map((name) =>
    m.write(name, ""),
  );
  const commandOf = (server) => m.one(server, {}, "app/.cursor/mcp.json").command;
  assert.equal(commandOf({ command: "./tools/run" }), local);
  assert.equal(commandOf({ command: " shop " }), m.shop);
  assert.equal(commandOf({ command: "my tools/run" }), spaced);
  assert.equal(commandOf({ command: "~/own/shop" }), own);
  assert.equal(commandOf({ command: "shop", env: { PATH: dirname(own) } }), own);
  assert.deepEqual(m.one({ command: "shop -y a", args: ["b"] }).args, ["-y", "a", "b"]);
  const file = { mcpServers: { a: { command: "shop" } } };
  assert.equal(m.read("mcp.json", file, {}, { isLocal: false })[0].command, "shop");
  assert.deepEqual(m.warnings, []);
  assert.equal(commandOf({ command: "elsewhere" }), "elsewhere");
  assert.match(m.warnings[0], /"shop": "command" is no program on this machine/);
});

test("starts a server in its cwd, with its arguments untouched", (t) => {
  const m = machine(t);
  const folder = dirname(m.write("app/it's here/run", '#!/bin/sh\npwd\nprintf "%s\\n" "$@"\n'));
  const args = ["a b", "$(x); *"];
  const server = m.one({ command: "./run", cwd: "it's here", args }, {}, "app/.vscode/mcp.json");
  assert.equal(
    execFileSync(server.command, server.args, { encoding: "utf8" }),
    `${[folder, ...args].join("\n")}\n`,
  );
});
