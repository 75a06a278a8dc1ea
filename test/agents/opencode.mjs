// OpenCode: its pin, and how to point it at the mock model.
import { openaiChatApi } from "./openai-chat-api.mjs";

const configFor = (modelUrl) => ({
  permission: { bash: "ask" },
  // Or a denial ends the turn, and a follow-up that the guard stops can never finish.
  experimental: { continue_loop_on_deny: true },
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

  prepare: ({ modelUrl }) => ({
    command: ["opencode", "acp"],
    env: {
      OPENCODE_CONFIG_CONTENT: JSON.stringify(configFor(modelUrl)),
      // Each of these spares it a download that cannot succeed here.
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      npm_config_offline: "true",
    },
  }),
};
