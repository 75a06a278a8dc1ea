// The flag --a2a. The A2A SDK is an optional peer, so what needs it is loaded only once the flag is given.
import { Option } from "commander";
import { type EndpointOptions, HEADERS_VARIABLE, headersInEnvironment } from "../a2a/endpoint.js";
import { AcpRetryError, messageOf } from "../core/errors.js";
import { TOKEN_VARIABLE } from "../rpc/address.js";

const SDK = "@a2a-js/sdk";
const ACP_ONLY = [
  ...["connect", "protocol", "keepAlive", "assume", "auth"],
  ...["mcpConfig", "mode", "config", "approveReads", "denyAll"],
];

export function a2aOption(): Option {
  const description = `an A2A agent; credentials come from ${TOKEN_VARIABLE} or ${HEADERS_VARIABLE}`;
  return new Option("--a2a <url>", description).conflicts(ACP_ONLY);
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
