// A network namespace with loopback alone, so that a real agent can reach the mock model and nothing else.
import { spawnSync } from "node:child_process";
import { delimiter } from "node:path";

/** Some systems keep `ip` in a folder that is only on root's PATH. */
const PATH = [process.env.PATH, "/usr/sbin", "/sbin"].join(delimiter);
const PACKAGES = { unshare: "util-linux", ip: "iproute2" };

function ask([command, ...args]) {
  return spawnSync(command, args, { encoding: "utf8", env: { PATH } });
}

/** The command line that runs `command` in a new namespace. It needs no root. */
export function isolated(command) {
  const enter = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"';
  return ["unshare", "--map-root-user", "--net", "sh", "-c", enter, "sh", ...command];
}

/** Why this machine cannot make the namespace, or null if it can. */
export function obstacleToIsolation() {
  if (process.platform !== "linux") return "only Linux has those.";
  for (const [program, source] of Object.entries(PACKAGES)) {
    if (ask([program, "-V"]).error) return `\`${program}\` is missing. Install ${source}.`;
  }
  const { status, stderr } = ask(isolated(["true"]));
  return status === 0 ? null : `this system refused to make one: ${stderr.trim()}`;
}

export function assertIsolated() {
  // Tunnel drivers put an idle device in every namespace, so only links that are up count.
  const { status, stdout } = ask(["ip", "-oneline", "link", "show", "up"]);
  const links = status === 0 ? stdout.trim().split("\n") : [];
  if (links.length === 1 && links[0].includes("LOOPBACK")) return;
  throw new Error("Real agents run only in a loopback-only network namespace. Use: npm run test:agents");
}
