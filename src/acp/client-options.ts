import type * as acp from "@agentclientprotocol/sdk";
import type { Settings } from "../core/model.js";

type Handler<Request, Response> = (request: Request) => Response | Promise<Response>;

/** Decides one permission request. `signal` aborts if it is withdrawn, and a later answer is dropped. */
export type PermissionHandler = (
  request: acp.RequestPermissionRequest,
  context: { readonly key: string; readonly signal: AbortSignal },
) => acp.RequestPermissionResponse | Promise<acp.RequestPermissionResponse>;

export type PermissionPolicy = "approve-all" | "approve-reads" | "deny-all" | PermissionHandler;

/** The agent is offered only those that are given. */
export interface FileHandlers {
  readTextFile?: Handler<acp.ReadTextFileRequest, acp.ReadTextFileResponse>;
  writeTextFile?: Handler<acp.WriteTextFileRequest, unknown>;
}

export interface TerminalHandlers {
  createTerminal: Handler<acp.CreateTerminalRequest, acp.CreateTerminalResponse>;
  terminalOutput: Handler<acp.TerminalOutputRequest, acp.TerminalOutputResponse>;
  waitForTerminalExit: Handler<acp.WaitForTerminalExitRequest, acp.WaitForTerminalExitResponse>;
  killTerminal: Handler<acp.KillTerminalRequest, unknown>;
  releaseTerminal: Handler<acp.ReleaseTerminalRequest, unknown>;
}

/** How we behave as an ACP client. */
export interface ClientOptions {
  /** The version to ask for. */
  readonly protocol: 1 | 2;
  /** The agent has our file system. One that we did not start may have its own. */
  readonly isLocal: boolean;
  /** Null when the user chose none. */
  readonly permissions: PermissionPolicy | null;
  readonly auth: string | null;
  readonly mcpServers: readonly acp.McpServer[];
  readonly settings: Settings;
  readonly fs: FileHandlers;
  readonly terminal: TerminalHandlers | null;
  readonly idleMs: number;
  onUpdate(notification: acp.SessionNotification, key: string): void;
  warn(message: string): void;
}
