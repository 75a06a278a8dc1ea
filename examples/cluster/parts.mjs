// Starts the parts of a cluster that are ours: hosts and workers.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { bundleWorkflowCode, DefaultLogger } from "@temporalio/worker";
import { launch } from "./processes.mjs";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** `ready` gives its address. The token is in `env`. */
export function startHost({ ledger, agent, env }) {
  const flags = ["--listen", "ws://127.0.0.1:0", "--db", ledger, "--format", "json"];
  const host = launch(
    "A host",
    process.execPath,
    [CLI, "serve", ...flags, "--", process.execPath, ...agent],
    { env },
  );
  const ready = host.ready.then((line) => JSON.parse(line).address);
  ready.catch(() => {});
  return { ...host, ready };
}

export function startWorker(script, env) {
  return launch("A worker", process.execPath, [script], { env });
}

/** Once for all the workers, as a build step would. Gives the bundle's path. */
export async function bundle(workflowsPath, folder, options = {}) {
  const { code } = await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger("WARN"), ...options });
  const path = join(folder, "workflows.js");
  writeFileSync(path, code);
  return path;
}
