// Starts the command with its page, and calls it as any HTTP client could.
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { prompts, rig, until } from "../rig/rig.js";

export const MID_ACTION = ["save", "action", "die"];

export async function serve(stage, args = ["ui"], options = {}) {
  const [command, ...rest] = args;
  const run = stage.start([command, "--port", "0", ...rest], options);
  const printed = () => /(http:\S+)\n/.exec(run.output.stdout + run.output.stderr)?.[1];
  await until("the page's address", () => printed() ?? run.child.exitCode !== null);
  if (printed() === undefined) throw new Error(run.output.stderr);
  const { href: url, origin, searchParams } = new URL(printed());
  const token = searchParams.get("token") ?? options.env?.ACP_RETRY_UI_TOKEN;
  const api = (path, body, headers) =>
    send(`${origin}/api/${path}`, { authorization: `Bearer ${token}`, ...headers }, body);
  return { ...run, url, origin, token, api };
}

/** Serves while it delivers these keys to a witnessed agent. */
export async function runWithPage(t, script, keys, ...flags) {
  const stage = rig(t, { actions: true, ...script });
  const inbox = stage.inbox(keys.map((key) => (typeof key === "string" ? prompts(key)[0] : key)));
  const run = await serve(stage, ["run", inbox, "--ui", "--format", "json", ...flags, ...stage.target]);
  const atRest = () => until("the end of the batch", () => run.output.stderr.includes("The web page stays"));
  return { stage, atRest, ...run };
}

/** Not `fetch`, which will not send a Host of our choosing. */
export function send(url, headers = {}, body = undefined) {
  const json = body === undefined ? {} : { "content-type": "application/json" };
  const options = { method: body === undefined ? "GET" : "POST", headers: { ...json, ...headers } };
  return new Promise((resolve, reject) => {
    request(url, options, async (response) => {
      const { statusCode: status, headers } = response;
      const whole = await text(response);
      resolve({
        status,
        headers,
        text: whole,
        json: /json/.test(headers["content-type"]) && JSON.parse(whole),
      });
    })
      .on("error", reject)
      .end(typeof body === "object" ? JSON.stringify(body) : body);
  });
}
