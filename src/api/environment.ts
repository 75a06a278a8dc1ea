// What we read from the environment, and which parts of it an agent must not inherit.
import { hostname, userInfo } from "node:os";
import { TOKEN_VARIABLE } from "../rpc/address.js";
import { hidePasswords, isUrl } from "../store/postgres/address.js";
import { DEFAULT_DB } from "./defaults.js";

export const DB_VARIABLE = "ACP_RETRY_DB";
export const UI_TOKEN_VARIABLE = "ACP_RETRY_UI_TOKEN";
export const HEADERS_VARIABLE = "ACP_RETRY_A2A_HEADERS";

/** The store to use when none is named. */
export function defaultDb(otherwise: string = DEFAULT_DB): string {
  return process.env[DB_VARIABLE] || otherwise;
}

/** A printed command shows a URL without its password. If the variable holds that same URL, it supplies it. */
export function withPassword(db: string): string {
  const whole = defaultDb(db);
  return hidePasswords(whole) === db ? whole : db;
}

/** Our own secrets, each set to undefined, which removes it from a child's environment. */
export function withheldVariables(db: string | undefined): Record<string, undefined> {
  const names = [DB_VARIABLE, TOKEN_VARIABLE, UI_TOKEN_VARIABLE, HEADERS_VARIABLE, ...postgresSecrets(db)];
  return Object.fromEntries(names.map((name) => [name, undefined]));
}

/** The driver takes the URL's password, else PGPASSWORD, else the password file. The rest may be the agent's. */
function postgresSecrets(db: string | undefined): string[] {
  if (db === undefined || !isUrl(db) || /^[^/]*\/\/[^/?:]*:[^/?]+@|[?&]password=[^&]/.test(db)) return [];
  return process.env.PGPASSWORD === undefined ? ["PGPASSFILE"] : ["PGPASSWORD"];
}

/** Hides the secret in a word of an agent's command line, such as `PGPASSWORD=…` after `env`. */
export function withoutSecrets(word: string): string {
  const name = ["PGPASSWORD", TOKEN_VARIABLE, UI_TOKEN_VARIABLE, HEADERS_VARIABLE].find((each) =>
    word.startsWith(`${each}=`),
  );
  return name === undefined ? hidePasswords(word) : `${name}=hidden`;
}

const above =
  (first: number) =>
  (value: string): boolean =>
    Number(value) > first;
const isTrue = (value: string): boolean => value.toLowerCase() === "true";

/** The variables by which CI systems say that a job has run before. */
const RERUN_VARIABLES: Readonly<Record<string, (value: string) => boolean>> = {
  // GitHub Actions
  GITHUB_RUN_ATTEMPT: above(1),
  // GitLab, from 19.3
  CI_JOB_RETRY_COUNT: above(0),
  // Azure Pipelines
  SYSTEM_JOBATTEMPT: above(1),
  SYSTEM_STAGEATTEMPT: above(1),
  BUILDKITE_RETRY_COUNT: above(0),
  BUILDKITE_REBUILT_FROM_BUILD_ID: (value) => value !== "",
  BITBUCKET_STEP_RUN_NUMBER: above(1),
  TRAVIS_JOB_RESTARTED: isTrue,
  SEMAPHORE_WORKFLOW_RERUN: isTrue,
  SEMAPHORE_PIPELINE_RERUN: isTrue,
  APPVEYOR_RE_BUILD: isTrue,
  APPVEYOR_RE_RUN_INCOMPLETE: isTrue,
};

/** The variable that says this is a re-run, as `NAME=value`, or null. */
export function rerunSign(): string | null {
  const found = Object.entries(RERUN_VARIABLES).find(([name, says]) => says(process.env[name] ?? ""));
  return found === undefined ? null : `${found[0]}=${process.env[found[0]]}`;
}

/** Who this process runs as, for the timeline. */
export function currentUser(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run under an id that has no name.
    return `user ${process.getuid?.()}@${hostname()}`;
  }
}
