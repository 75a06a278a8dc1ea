// Preloaded into a process that is measured. It reports on descriptor 3 as it exits.
import { writeSync } from "node:fs";

process.on("exit", () => writeSync(3, JSON.stringify(process.resourceUsage())));
