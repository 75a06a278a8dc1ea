import { execFileSync } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import type { ProcessState } from "../core/process-state.js";
import type { ProcessId } from "../core/processes.js";
import { pidIsTaken } from "./process-row.js";
import { identify, systemTable } from "./process-table.js";

/** The kernel gives its first pid namespace this fixed number. Any other is a container's. */
const INITIAL_PID_NAMESPACE = "pid:[4026531836]";
const UUID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/i;
/** The tools that print a machine's id answer at once, or not at all. */
const MACHINE_ID_TIMEOUT_MS = 5000;

let host: string | undefined;
let start: string | undefined;

/**
 * Names the place in which our pids and start times have a meaning:
 * `name/machine/boot/pid namespace/time namespace` on Linux, `name/machine/boot` on macOS, and `name/machine` elsewhere.
 */
export function ownHost(): string {
  host ??= [encodeURIComponent(hostname()), digest(machineId()), ...kernelIdentity()].join("/");
  return host;
}

/** Whether a process that was recorded under that name can be looked for here. */
export function isOwnHost(other: string, own: string = ownHost()): boolean {
  if (other === own) return true;
  if (process.platform !== "darwin") return false;
  const [name, machine, boot] = own.split("/");
  const [otherName, otherMachine, otherBoot] = other.split("/");
  // A Mac takes a new name from each network, and copies of a virtual Mac share their machine id.
  return machine !== "" && machine === otherMachine && (name === otherName || (!!boot && boot === otherBoot));
}

export function ownProcess(): ProcessId {
  start ||= identify(process.pid).start;
  return { host: ownHost(), pid: process.pid, start };
}

export async function processStateOf(other: ProcessId): Promise<ProcessState> {
  if (!isOwnHost(other.host)) return stateElsewhere(other.host);
  if (!pidIsTaken(other.pid)) return "stopped";
  try {
    const [row] = systemTable().find([other.pid]);
    if (row === undefined || row.zombie) return "stopped";
    if (other.start === "") return "unknown";
    return row.start === other.start ? "running" : "stopped";
  } catch {
    return "unknown";
  }
}

/** The state of all that ran on a host other than `ownHost()`: only an earlier boot of this machine is over. */
export function stateElsewhere(otherHost: string): ProcessState {
  const [name, machine, boot, namespace] = ownHost().split("/");
  const [otherName, otherMachine, otherBoot, otherNamespace] = otherHost.split("/");
  const sameMachine = machine !== "" && machine === otherMachine && name === otherName;
  // Containers made from one image share a machine id, and may share a name, on different machines.
  const noContainer = namespace === INITIAL_PID_NAMESPACE && otherNamespace === INITIAL_PID_NAMESPACE;
  return sameMachine && noContainer && boot !== otherBoot ? "stopped" : "unknown";
}

function kernelIdentity(): string[] {
  if (process.platform === "darwin") return [printedUuid("/usr/sbin/sysctl", ["-n", "kern.bootsessionuuid"])];
  // Elsewhere a start time is a date, which no later boot repeats.
  if (process.platform !== "linux") return [];
  const boot = orEmpty(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8"));
  const pids = orEmpty(() => readlinkSync("/proc/self/ns/pid"));
  // Without these, no other run may take itself to be where we are.
  if (boot === "" || pids === "") return [randomUUID()];
  // A time namespace shifts the start times that /proc shows.
  return [boot, pids, orEmpty(() => readlinkSync("/proc/self/ns/time"))];
}

function machineId(): string {
  if (process.platform === "darwin") {
    return printedUuid("/usr/sbin/ioreg", ["-rd1", "-c", "IOPlatformExpertDevice"]);
  }
  if (process.platform === "win32") {
    return printedUuid("reg.exe", ["query", "HKLM\\SOFTWARE\\Microsoft\\Cryptography", "/v", "MachineGuid"]);
  }
  const id = orEmpty(() => readFileSync("/etc/machine-id", "utf8"));
  // Images ship with the word "uninitialized" here.
  return /^[0-9a-f]{32}$/.test(id) ? id : "";
}

function printedUuid(file: string, args: string[]): string {
  const options = { stdio: "pipe", timeout: MACHINE_ID_TIMEOUT_MS, windowsHide: true } as const;
  return UUID.exec(orEmpty(() => execFileSync(file, args, options).toString()))?.[0] ?? "";
}

/** A machine id is confidential, and a host's name goes into a store that others read. */
function digest(id: string): string {
  return id === "" ? "" : createHash("sha256").update(`acp-retry:${id}`).digest("hex").slice(0, 32);
}

function orEmpty(read: () => string): string {
  try {
    return read().trim();
  } catch {
    return "";
  }
}
