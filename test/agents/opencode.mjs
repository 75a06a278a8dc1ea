// OpenCode: its pin, and how to point it at the mock model.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openaiChatApi } from "./openai-chat-api.mjs";

/**
 * OpenCode obeys the last rule that matches, so our "ask" must come before every rule of the user's, or it
 * turns a denial into a question. Settings are merged by key, and a key keeps the place where it first came.
 * So the rule has a key that no user writes, `bash*`, and that key is also in `tools`, whose keys come before
 * those of `permission`. The file that OpenCode reads first has it too, to put it before the user's `tools`.
 */
const FIRST_SETTINGS = { tools: { "bash*": true } };

/** What makes it ask, for a run with no witness. */
const SETTINGS = {
  ...FIRST_SETTINGS,
  permission: { "bash*": "ask" },
  // It does not pass a sub-agent's permission request on to the client, so the sub-agent would wait for ever.
  subagent_depth: 0,
  // Or a denial ends the turn, and a follow-up that the guard stops can never finish.
  experimental: { continue_loop_on_deny: true },
};

const configFor = (modelUrl) => ({
  autoupdate: false,
  share: "disabled",
  model: "mock/recorder",
  enabled_providers: ["mock"],
  provider: {
    mock: {
      npm: "@ai-sdk/openai-compatible",
      models: { recorder: {} },
      options: { apiKey: "dummy", baseURL: `${modelUrl}/v1` },
    },
  },
});

export const opencode = {
  name: "opencode",
  package: "opencode-ai",
  version: "1.19.5",
  // Its install script, which we do not run, would copy the program from here. Baseline needs no AVX2.
  bin: `opencode-linux-${process.arch === "x64" ? "x64-baseline" : process.arch}/bin`,
  protocols: [1],
  api: openaiChatApi,
  tries: 6,

  prepare({ home, modelUrl, asks }) {
    const folder = join(home, ".config", "opencode");
    mkdirSync(folder, { recursive: true });
    if (asks) writeFileSync(join(folder, "config.json"), JSON.stringify(FIRST_SETTINGS));
    return {
      command: ["opencode", "acp"],
      env: {
        OPENCODE_CONFIG_CONTENT: JSON.stringify({ ...(asks && SETTINGS), ...configFor(modelUrl) }),
        // Each of these spares it a download that cannot succeed here.
        OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
        OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
        OPENCODE_DISABLE_MODELS_FETCH: "1",
        npm_config_offline: "true",
      },
    };
  },
};
