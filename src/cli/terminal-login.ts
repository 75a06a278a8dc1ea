// For a login of the type `terminal`, an editor runs the command from its settings again, in a terminal and with the
// method's arguments and variables added. That command is now the proxy, which must then step aside for the agent.
import { constants } from "node:os";
import spawn from "cross-spawn";
import { protocolIn } from "../acp/envelope.js";
import { AcpRetryError } from "../core/errors.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { AgentCommand } from "../core/processes.js";

const LOGIN_VARIABLE = "ACP_RETRY_TERMINAL_LOGIN";

/** No editor speaks ACP over a terminal, so that is also a person who has come to log in. */
export function isTerminalLogin(): boolean {
  return process.env[LOGIN_VARIABLE] === "1" || process.stdin.isTTY === true;
}

/** The result of `initialize`, with our variable added to each terminal login. */
export function markTerminalLogins(result: unknown): unknown {
  const mark = ({ env, ...method }: Fields): Fields[] => [
    {
      ...method,
      env:
        protocolIn(result) === 2
          ? [...(Array.isArray(env) ? env : []), { name: LOGIN_VARIABLE, value: "1" }]
          : { ...fieldsOf(env), [LOGIN_VARIABLE]: "1" },
    },
  ];
  return mapTerminalLogins(result, mark);
}

/** For an agent that we connect to. There is no command here that could run them. */
export function dropTerminalLogins(result: unknown): unknown {
  return mapTerminalLogins(result, () => []);
}

function mapTerminalLogins(result: unknown, map: (method: Fields) => Fields[]): unknown {
  const { authMethods } = fieldsOf(result);
  if (!Array.isArray(authMethods)) return result;
  const mapped = authMethods.flatMap((method) => (method?.type === "terminal" ? map(method) : [method]));
  return { ...fieldsOf(result), authMethods: mapped };
}

/** Runs the agent on our own terminal, and gives its exit code, by which the editor judges the login. */
export function runTerminalLogin({ command, args, env }: AgentCommand): Promise<number> {
  const child = spawn(command, args, {
    env: { ...process.env, ...env, [LOGIN_VARIABLE]: undefined },
    stdio: "inherit",
  });
  // The terminal sends Ctrl-C to the agent too, which decides what it means.
  process.on("SIGINT", () => {});
  for (const signal of ["SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  return new Promise((resolve, reject) => {
    child.on("error", ({ message }) =>
      reject(new AcpRetryError("bad-input", `the command "${command}" could not be started (${message})`)),
    );
    child.on("exit", (code, signal) => resolve(code ?? 128 + constants.signals[signal ?? "SIGKILL"]));
  });
}
