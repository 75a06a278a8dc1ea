import { AgentFault } from "../core/agent-client.js";
import type { Settings } from "../core/model.js";
import type { ClientOptions } from "./client-options.js";
import { type ConfigOption, type SessionState, sessionState, type Update } from "./schemas.js";

interface Caller {
  readonly protocol: number;
  call(method: string, params: object): Promise<unknown>;
}

/** The mode and config options of one open session, as the agent last told them. */
export class SessionSettings {
  private mode: string | undefined;
  private modes: string[] | undefined;
  private options: ConfigOption[] | undefined;
  /** The current values may be out of date, so none is taken to be set already. */
  private stale = false;

  constructor(private readonly sessionId: string) {}

  learn({ modes, configOptions }: SessionState, stale: boolean): void {
    this.stale = stale;
    this.mode = modes?.currentModeId ?? this.mode;
    this.modes = modes?.availableModes.map(({ id }) => id) ?? this.modes;
    this.options = configOptions ?? this.options;
  }

  /** Takes in a live update, and gives what it changed. */
  follow(update: Update): { settings: Settings; isMode: boolean } | null {
    if (update.sessionUpdate === "current_mode_update" && update.currentModeId !== undefined) {
      const isMode = this.mode !== update.currentModeId;
      this.mode = update.currentModeId;
      return { settings: { mode: this.mode, config: {} }, isMode };
    }
    if (update.sessionUpdate !== "config_option_update" || update.configOptions === undefined) return null;
    const changed = update.configOptions.flatMap(({ id, currentValue }) =>
      currentValue === undefined || currentValue === this.option(id)?.currentValue
        ? []
        : [[id, currentValue] as const],
    );
    this.options = update.configOptions;
    const isMode = changed.some(([id]) => this.option(id)?.category === "mode");
    return changed.length === 0 ? null : { settings: { config: Object.fromEntries(changed) }, isMode };
  }

  /** The user's own settings go last, so that they win. One that the agent lacks ends the run. */
  async restore(
    remembered: Settings,
    { settings: own, warn }: ClientOptions,
    caller: Caller,
  ): Promise<Settings> {
    const config = Object.entries(remembered.config).filter(([id]) => !Object.hasOwn(own.config, id));
    const leftover = {
      mode: own.mode === undefined ? remembered.mode : undefined,
      config: Object.fromEntries(config),
    };
    await this.apply(leftover, caller, (problem) =>
      warn(`session ${this.sessionId}: not restored: ${problem}`),
    );
    await this.apply(own, caller, (detail) => {
      throw new AgentFault({ cause: "start-failed", detail }, true);
    });
    return { ...remembered, ...own, config: { ...remembered.config, ...own.config } };
  }

  private async apply(
    { mode, config }: Settings,
    caller: Caller,
    lacking: (problem: string) => void,
  ): Promise<void> {
    if (mode !== undefined) await this.setMode(mode, caller, lacking);
    for (const [id, value] of Object.entries(config)) await this.setOption(id, value, caller, lacking);
  }

  private async setMode(mode: string, caller: Caller, lacking: (problem: string) => void): Promise<void> {
    // Newer agents offer their modes only as a config option.
    const asOption = this.options?.find(({ category }) => category === "mode");
    if (this.modes === undefined && asOption !== undefined)
      return this.setOption(asOption.id, mode, caller, lacking);
    const modes = caller.protocol === 1 ? this.modes : [];
    if (modes?.includes(mode) === false) return lacking(`the agent has no mode "${mode}"${offers(modes)}`);
    if (this.stale || this.mode !== mode)
      await caller.call("session/set_mode", { sessionId: this.sessionId, modeId: mode });
    this.mode = mode;
  }

  private async setOption(
    configId: string,
    given: string | boolean,
    caller: Caller,
    lacking: (problem: string) => void,
  ): Promise<void> {
    const option = this.option(configId);
    if (this.options !== undefined && option === undefined) {
      return lacking(
        `the agent has no config option "${configId}"${offers(this.options.map(({ id }) => id))}`,
      );
    }
    const isSwitch = typeof (option?.currentValue ?? given) === "boolean";
    const choices = isSwitch
      ? ["true", "false"]
      : option?.options
          ?.flatMap((entry) => ("value" in entry ? [entry] : entry.options))
          .map(({ value }) => value);
    if (choices?.includes(String(given)) === false) {
      return lacking(`the config option "${configId}" has no value "${given}"${offers(choices)}`);
    }
    const value = isSwitch ? String(given) === "true" : String(given);
    if (!this.stale && option?.currentValue === value) return;
    const type = isSwitch ? "boolean" : caller.protocol === 1 ? undefined : "id";
    const params = { sessionId: this.sessionId, configId, value, ...(type && { type }) };
    this.learn(sessionState.parse(await caller.call("session/set_config_option", params)), this.stale);
  }

  private option(id: string): ConfigOption | undefined {
    return this.options?.find((option) => option.id === id);
  }
}

export function offers(ids: readonly string[]): string {
  return ids.length === 0 ? " (it offers none)" : ` (it offers: ${ids.join(", ")})`;
}
