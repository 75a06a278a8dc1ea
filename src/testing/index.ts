export { failingLink, type LinkCue } from "./failing-link.js";
export type { Step } from "./script.js";
export { type ScriptedAgent, scriptedAgent } from "./scripted-agent.js";
