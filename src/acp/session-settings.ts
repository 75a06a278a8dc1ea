import type { Settings } from "../core/model.js";
import { AgentFault } from "../outbox/dialect.js";
import type { ClientOptions } from "./client-options.js";
import { type ConfigOption, type SessionState, sessionState, type Update } from "./schemas.js";

type Call = (method: string, params: object) => Promise<unknown>;

/** The mode and config options of one open session, as the agent last told them. */
export class SessionSettings {
  private mode: string | undefined;
  private modes: string[] | undefined;
  private options: ConfigOption[] | undefined;

  constructor(private readonly sessionId: string) {}

  learn({ modes, configOptions }: SessionState): void {
    this.mode = modes?.currentModeId ?? this.mode;
    this.modes = modes?.availableModes.map(({ id }) => id) ?? this.modes;
    this.options = configOptions ?? this.options;
  }

  /** Takes in a live update, and gives what it changed. */
  follow(update: Update): Settings | null {
    if (update.sessionUpdate === "current_mode_update" && update.currentModeId !== undefined) {
      this.mode = update.currentModeId;
      return { mode: this.mode, config: {} };
    }
    if (update.sessionUpdate !== "config_option_update" || update.configOptions === undefined) return null;
    const changed = update.configOptions.flatMap(({ id, currentValue }) =>
      currentValue === undefined || currentValue === this.option(id)?.currentValue
        ? []
        : [[id, currentValue] as const],
    );
    this.options = update.configOptions;
    return changed.length === 0 ? null : { config: Object.fromEntries(changed) };
  }

  /** The user's own settings go last, so that they win. One that the agent lacks ends the run. */
  async restore(remembered: Settings, { settings: own, warn }: ClientOptions, call: Call): Promise<Settings> {
    const config = Object.entries(remembered.config).filter(([id]) => !Object.hasOwn(own.config, id));
    const leftover = {
      mode: own.mode === undefined ? remembered.mode : undefined,
      config: Object.fromEntries(config),
    };
    await this.apply(leftover, call, (problem) =>
      warn(`session ${this.sessionId}: not restored: ${problem}`),
    );
    await this.apply(own, call, (detail) => {
      throw new AgentFault({ cause: "start-failed", detail }, true);
    });
    return { ...remembered, ...own, config: { ...remembered.config, ...own.config } };
  }

  private async apply(
    { mode, config }: Settings,
    call: Call,
    lacking: (problem: string) => void,
  ): Promise<void> {
    if (mode !== undefined) await this.setMode(mode, call, lacking);
    for (const [id, value] of Object.entries(config)) await this.setOption(id, value, call, lacking);
  }

  private async setMode(mode: string, call: Call, lacking: (problem: string) => void): Promise<void> {
    // Newer agents offer their modes only as a config option.
    const asOption = this.options?.find(({ category }) => category === "mode");
    if (this.modes === undefined && asOption !== undefined)
      return this.setOption(asOption.id, mode, call, lacking);
    if (this.modes?.includes(mode) === false)
      return lacking(`the agent has no mode "${mode}"${offers(this.modes)}`);
    if (this.mode !== mode) await call("session/set_mode", { sessionId: this.sessionId, modeId: mode });
    this.mode = mode;
  }

  private async setOption(
    configId: string,
    given: string | boolean,
    call: Call,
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
    if (option?.currentValue === value) return;
    const params = { sessionId: this.sessionId, configId, value, ...(isSwitch && { type: "boolean" }) };
    this.learn(sessionState.parse(await call("session/set_config_option", params)));
  }

  private option(id: string): ConfigOption | undefined {
    return this.options?.find((option) => option.id === id);
  }
}

export function offers(ids: readonly string[]): string {
  return ids.length === 0 ? " (it offers none)" : ` (it offers: ${ids.join(", ")})`;
}
