// An editor in front of the rig's agent, through the real command.
import { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import { ndJsonStream } from "@agentclientprotocol/sdk";
import { rawClient } from "../rig/raw-client.js";
import { rig, until } from "../rig/rig.js";

/** A rig whose agent is agent.mjs of this folder. */
export function statefulRig(t) {
  const r = rig(t);
  r.agent.args[0] = fileURLToPath(new URL("agent.mjs", import.meta.url));
  r.target[2] = r.agent.args[0];
  return r;
}

export async function editor(r, protocol = 1, ...flags) {
  const proxy = r.start(["proxy", ...flags, ...(flags.includes("--connect") ? [] : r.target)]);
  const { stdin, stdout } = proxy.child;
  stdin.on("error", () => {});
  const bytes = Readable.toWeb(stdout).pipeThrough(new TextEncoderStream());
  const client = await rawClient(ndJsonStream(Writable.toWeb(stdin), bytes), protocol);
  const all = (method) => client.seen.filter((message) => message.method === method);
  return {
    ...client,
    ...proxy,
    all,
    // Pausing would not do, as the web stream resumes it whenever it wants more.
    stopReading() {
      stdout.resume = () => stdout;
      stdout.pause();
    },
    startReading() {
      delete stdout.resume;
      stdout.resume();
    },
    type: (sessionId, text) => client.prompt(sessionId, text, {}),
    /** Gives the Nth permission request. */
    async question(nth = 1) {
      await until("a permission request", () => all("session/request_permission").length >= nth);
      return all("session/request_permission")[nth - 1];
    },
    choose: ({ id }, optionId) =>
      client.write({ id, result: { outcome: { outcome: "selected", optionId } } }),
  };
}

export const errorIn = ({ error, end }) => end?.error ?? error;
