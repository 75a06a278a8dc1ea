// Gemini CLI: its pin, and how to point it at the mock model.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { geminiApi } from "./gemini-api.mjs";

const settingsFor = (maxAttempts) => ({
  general: { enableAutoUpdate: false, enableAutoUpdateNotification: false, maxAttempts },
  privacy: { usageStatisticsEnabled: false },
  security: { auth: { selectedType: "gemini-api-key" } },
});

export const gemini = {
  name: "gemini",
  package: "@google/gemini-cli",
  version: "0.72.0",
  protocols: [1],
  api: geminiApi,
  tries: 1,

  prepare({ home, modelUrl }) {
    mkdirSync(join(home, ".gemini"));
    writeFileSync(join(home, ".gemini", "settings.json"), JSON.stringify(settingsFor(this.tries)));
    return {
      // With no model named, it first asks a model which model to use.
      command: ["gemini", "--acp", "--model", "gemini-2.5-flash"],
      env: { GEMINI_API_KEY: "dummy", GEMINI_CLI_TRUST_WORKSPACE: "true", GOOGLE_GEMINI_BASE_URL: modelUrl },
    };
  },
};
