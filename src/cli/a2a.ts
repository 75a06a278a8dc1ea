// The flag --a2a. The A2A SDK is an optional peer, so what needs it is loaded only once the flag is given.
import { type EndpointOptions, headersInEnvironment } from "../a2a/endpoint.js";
import type { OutboxTarget } from "../api/outbox-target.js";
import { AcpRetryError, messageOf } from "../core/errors.js";

const SDK = "@a2a-js/sdk";

export async function a2aTargetAt(url: string, token: string | undefined): Promise<OutboxTarget> {
  const { a2aTarget } = await needingSdk(import("../api/a2a-target.js"));
  return a2aTarget(url, credentials(token));
}

export function credentials(token: string | undefined): EndpointOptions {
  return { headers: headersInEnvironment(token) };
}

export async function needingSdk<Module>(loading: Promise<Module>): Promise<Module> {
  try {
    return await loading;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ERR_MODULE_NOT_FOUND" || !messageOf(error).includes(SDK))
      throw error;
    throw new AcpRetryError("bad-input", `--a2a needs the package ${SDK}. Next: npm install ${SDK}`);
  }
}
