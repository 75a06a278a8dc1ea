import type { ClientOptions } from "../acp/client-options.js";
import { openerFor, type Route } from "../acp/target.js";
import type { Warn } from "../base/callbacks.js";
import type { Clock } from "../base/clock.js";
import type { ClientListener, Target } from "../core/agent-client.js";
import type { Processes, ProcessRecord } from "../core/processes.js";
import type { Failure } from "../core/verdicts.js";
import type { Editor } from "./editor.js";
import { RelayedClient } from "./relayed-client.js";

export interface TargetParts {
  readonly route: Route;
  readonly clock: Clock;
  readonly processes: Processes;
  readonly warn: Warn;
}

/** The editor logs in, chooses the settings and answers the agent's requests, so our client does none of it. */
const LEFT_TO_THE_EDITOR = {
  isLocal: false,
  permissions: null,
  auth: null,
  mcpServers: [],
  fs: {},
  terminal: null,
  settings: { config: {} },
} satisfies Partial<ClientOptions>;

/** Starts or reaches the agent, each time on a link that is shared with the editor. */
export function relayedTarget(parts: TargetParts, editor: Editor, idleMs: number): Target {
  const { route, clock, processes, warn } = parts;
  return {
    name: route.name,
    logsIn: false,
    async connect(listener: ClientListener): Promise<RelayedClient> {
      const options: ClientOptions = {
        ...LEFT_TO_THE_EDITOR,
        protocol: editor.handshake?.request.protocol ?? 1,
        idleMs,
        warn,
        onUpdate: () => client.relay.noteNews(),
      };
      const down = (failure: Failure): void => {
        if (editor.isPresent) warn(failure.detail);
        client.announce(failure);
        listener.down(failure);
      };
      const opener = await openerFor(route, clock, listener, processes);
      const client = new RelayedClient({ ...opener, options, clock, down }, editor);
      return client;
    },
    keptResults: processes.keptResults,
    forget: processes.forget,
    stopOrphan: (record, options) => processes.stopOrphan(record as ProcessRecord, options),
  };
}
