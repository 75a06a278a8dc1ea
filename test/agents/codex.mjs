// codex-acp: its pin, and how to point it at the mock model.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openaiResponsesApi } from "./openai-responses-api.mjs";

const configFor = (modelUrl) => `
model_provider = "mock"
# It adds a warning to each answer for a model that it does not know, and gives newer ones no plain shell.
model = "gpt-5.5"
analytics.enabled = false
check_for_update_on_startup = false
features = { apps = false, plugins = false }

[model_providers.mock]
name = "Mock"
wire_api = "responses"
base_url = "${modelUrl}/v1"
env_key = "MOCK_KEY"
request_max_retries = 0
stream_max_retries = 0
`;

export const codex = {
  name: "codex-acp",
  package: "@agentclientprotocol/codex-acp",
  version: "2.13.0",
  node: 22,
  protocols: [1, 2],
  api: openaiResponsesApi,
  tries: 1,
  stopsAtDenial: true,

  prepare({ home, modelUrl, asks }) {
    mkdirSync(join(home, ".codex"));
    writeFileSync(join(home, ".codex", "config.toml"), configFor(modelUrl));
    return {
      command: ["codex-acp"],
      // In its default mode it writes in the project without asking.
      env: { INITIAL_AGENT_MODE: asks ? "read-only" : undefined, MOCK_KEY: "dummy", NO_BROWSER: "1" },
    };
  },
};
