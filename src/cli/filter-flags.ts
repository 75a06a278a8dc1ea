// The flags by which status, resolve and cancel pick prompts.
import { type Command, Option } from "commander";
import { CAUSE_CHOICES, type Filter, STATE_CHOICES } from "../api/selection.js";
import { AcpRetryError } from "../core/errors.js";
import type { GlobalFlags } from "./flags.js";

export interface OrderFlags extends GlobalFlags, Filter {
  readonly all?: boolean;
  readonly dryRun?: boolean;
}

export function addFilterFlags(command: Command): Command {
  return command
    .addOption(new Option("--state <state>", "only prompts in this state").choices(STATE_CHOICES))
    .addOption(new Option("--cause <cause>", "only prompts with this cause").choices(CAUSE_CHOICES))
    .option("--since <time>", "only prompts that changed since then: an age such as 8h, or ISO 8601")
    .option("--conversation <name>", "only the prompts of this conversation");
}

export function addOrderFlags(command: Command): Command {
  command
    .argument("[keys...]")
    .option("--all", "in place of keys: every prompt that fits, and passes the filters");
  return addFilterFlags(command).option(
    "--dry-run",
    "print the prompts that it would touch, and change nothing",
  );
}

export function filterFrom({ state, cause, since, conversation }: Filter): Filter {
  return { state, cause, since, conversation };
}

export function hasFilter(flags: Filter): boolean {
  return Object.values(filterFrom(flags)).some((value) => value !== undefined);
}

export function keysOrFilter(keys: readonly string[], flags: OrderFlags): readonly string[] | Filter {
  if (flags.all && keys.length === 0) return filterFrom(flags);
  if (!flags.all && keys.length > 0 && !hasFilter(flags)) return keys;
  throw new AcpRetryError("bad-input", "give either keys, or --all with any filters");
}
