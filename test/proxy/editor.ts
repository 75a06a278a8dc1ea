// An editor in front of the rig's agent, through the real command.
import { Readable, Writable } from "node:stream";
import { ndJsonStream } from "@agentclientprotocol/sdk";
import { rawClient } from "../rig/raw-client.js";
import { until } from "../rig/rig.js";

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
