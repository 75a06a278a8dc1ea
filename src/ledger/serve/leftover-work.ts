import { sortLeftovers } from "../../base/leftovers.js";
import type { BackgroundCommands } from "../../core/link.js";
import type { RunningCommand } from "../../core/process-state.js";
import type { Failure } from "../../core/verdicts.js";
import type { Gateway } from "../gateway.js";
import type { HostedTurn, WorkKeeper } from "../hosted-turn.js";

const EMPTY: Failure = {
  cause: "agent-error",
  detail: "the agent was restarted after a turn that showed no work",
};
const SURVIVOR: Failure = { cause: "timeout", detail: "a command that the turn left running would not stop" };

interface StartedAgent {
  readonly link: BackgroundCommands;
  readonly gateway: Gateway;
  giveUpOn(turn: HostedTurn, failure: Failure): void;
  retire(failure: Failure): Promise<void>;
}

/** Finds and stops what a turn has left running in an agent that lives on. */
export class LeftoverWork implements WorkKeeper {
  private lastTurnWasEmpty = false;

  constructor(private readonly agent: StartedAgent) {}

  async commandsOf(turn: HostedTurn): Promise<string[]> {
    return linesOf(await this.agent.link.commandsSince(turn.recording.since));
  }

  async stopLeftovers(turn: HostedTurn): Promise<string[] | null> {
    const { agent } = this;
    const { spoiled, commands, wasEmpty } = turn.work.state;
    const own = spoiled === null && commands.length > 0 ? await this.ownCommandsOf(turn) : [];
    const survives = own.length > 0 && (await agent.link.stopCommands(own)) !== "stopped";
    if (spoiled !== null || survives) {
      agent.giveUpOn(turn, spoiled ?? SURVIVOR);
      return null;
    }
    // An agent whose back end has died answers every later prompt with an empty turn too. A restart costs an agent
    // that cannot load all its sessions, so that one gets a second chance.
    const isEmpty = wasEmpty && !turn.traits.isSlashCommand;
    if (isEmpty && (agent.gateway.agent.traits.reopenMethod !== null || this.lastTurnWasEmpty))
      void agent.retire(EMPTY);
    this.lastTurnWasEmpty = isEmpty;
    return linesOf(own);
  }

  private async ownCommandsOf(turn: HostedTurn): Promise<RunningCommand[]> {
    const { link, gateway } = this.agent;
    // We know neither when such a prompt began nor what it runs, so any command may be its own.
    if (gateway.agent.hasUnkeyedPrompt) return [];
    const others = [...gateway.turns].filter((other) => other !== turn && other.work.state.mayRunCommands);
    const starts = others.map(({ recording }) => recording.since);
    const young = await link.commandsSince(turn.recording.since);
    return (await sortLeftovers(young, starts, (since) => link.commandsSince(since))).own;
  }
}

function linesOf(commands: readonly RunningCommand[]): string[] {
  return commands.map(({ command }) => command);
}
