// claude-agent-acp: its pin, and how to point it at the mock model.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { anthropicApi } from "./anthropic-api.mjs";

/** Despite the name, it starts in "auto" without this, and runs the command unasked. */
const SETTINGS = { permissions: { defaultMode: "default" } };

export const claude = {
  name: "claude-agent-acp",
  package: "@agentclientprotocol/claude-agent-acp",
  version: "0.101.0",
  node: 22,
  protocols: [1, 2],
  api: anthropicApi,
  tries: 1,

  prepare({ home, modelUrl, asks }) {
    mkdirSync(join(home, ".claude"));
    if (asks) writeFileSync(join(home, ".claude", "settings.json"), JSON.stringify(SETTINGS));
    return {
      command: ["claude-agent-acp"],
      env: {
        ANTHROPIC_API_KEY: "dummy",
        ANTHROPIC_BASE_URL: modelUrl,
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
        // Or it asks the model, after each turn, what the user might say next.
        CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: "false",
        CLAUDE_CODE_MAX_RETRIES: "0",
        // It does not look at TMPDIR for its own files.
        CLAUDE_CODE_TMPDIR: home,
        SHELL: "/bin/bash",
      },
    };
  },
};
