// A whole run in a process of its own: PLATFORM COMMAND [ARG...]. It stops the agent at its first
// output and prints what happened. It has no call to exit, so a handle left open would hang it.
import { IDLE, Recorder } from "./recorder.js";

const [platform, command = "", ...args] = process.argv.slice(2);
Object.defineProperty(process, "platform", { value: platform });
// Loaded only now, since cross-spawn reads the platform as it loads.
const { spawnLink } = await import("../../src/process/child.js");
const { newProcessRecord } = await import("../../src/process/process-tree.js");

const heard = new Recorder();
const link = spawnLink({ command, args, env: {} }, newProcessRecord(), heard, () => {});
await heard.until(() => heard.noises[0] ?? heard.ends[0]);
const processState = await link.stop(IDLE);
console.log(JSON.stringify({ processState, noises: heard.noises, ends: heard.ends }));
