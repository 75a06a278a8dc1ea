// Compiles src into a clean dist, and makes the command executable.
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { buildPage } from "./build-page.mjs";
import { bundleCommand } from "./bundle-command.mjs";

const require = createRequire(import.meta.url);
const manifest = require.resolve("typescript/package.json");
const tsc = join(dirname(manifest), require(manifest).bin.tsc);

rmSync("dist", { recursive: true, force: true });
execFileSync(process.execPath, [tsc], { stdio: "inherit" });
// Agents run these as they are.
cpSync("src/witness/scripts", "dist/witness/scripts", { recursive: true });
await Promise.all([bundleCommand(), buildPage()]);
chmodSync("dist/cli/main.js", 0o755);
