// Runs a function in a process group of its own, which ends when we do. Where the system allows, it also gets
// namespaces: a network with loopback alone, and pids, so that no daemon can be left behind.
import { spawnSync } from "node:child_process";
import { isolated, obstacleToIsolation } from "../../test/agents/isolation.mjs";
import { pathOf, start } from "./processes.mjs";

/** The shell is the namespace's first process, and is there to reap orphans. */
const OWN_PIDS = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", '"$@"; exit $?', "sh"];

function obstacleToOwnPids() {
  const [command, ...args] = isolated([...OWN_PIDS, "true"]);
  const { status, stderr } = spawnSync(command, args, { encoding: "utf8" });
  return status === 0 ? null : `this system refused a pid namespace: ${stderr.trim()}`;
}

let probed;

/** Why this machine cannot make the namespaces, or null if it can. */
export function obstacleToNamespaces() {
  probed ??= { obstacle: obstacleToIsolation() ?? obstacleToOwnPids() };
  return probed.obstacle;
}

/** `module` is in this folder. The argument and the result travel as JSON. */
export async function callApart(module, name, argument) {
  const call = [process.execPath, pathOf("apart-main.mjs"), module, name, JSON.stringify(argument)];
  const command = obstacleToNamespaces() === null ? isolated([...OWN_PIDS, ...call]) : call;
  const { code, stdout, stderr } = await start(command, { detached: true, stdio: "pipe" }).done;
  if (code !== 0) throw new Error(stderr.trim());
  return JSON.parse(stdout);
}
