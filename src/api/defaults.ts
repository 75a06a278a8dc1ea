// The command's help shows these, so this file imports nothing that is slow to load.
export const DEFAULT_DB = ".acp-retry/outbox.db";
export const DEFAULT_MAX_ATTEMPTS = 5;
export const DEFAULT_IDLE_SECONDS = 600;
export const DEFAULT_BACKGROUND_SECONDS = 60;
export const DEFAULT_ASK_TIMEOUT = "24h";
export const DEFAULT_MAX_PAUSE = "6h";
