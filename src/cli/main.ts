#!/usr/bin/env node
import { CommanderError } from "commander";
import { AcpRetryError } from "../core/errors.js";
import { EXIT, exitCodeOfError, worstOf } from "./exit-codes.js";
import { buildProgram } from "./program.js";
import { log, logError } from "./terminal.js";

// A failed write must not cut a turn short, since the results are all in the outbox. But whoever reads the exit
// code must learn that the output is incomplete.
let outputIsLost = false;
process.stdout.once("error", (error) => log(`error: cannot write to stdout: ${error.message}`));
process.stdout.on("error", () => {
  outputIsLost = true;
});
process.stderr.on("error", (error: NodeJS.ErrnoException) => {
  outputIsLost ||= error.code !== "EPIPE";
});
process.on("exit", (code) => {
  if (outputIsLost) process.exitCode = worstOf(new Set([code, EXIT.failed]));
});

try {
  const { program, words } = await buildProgram(process.argv.slice(2));
  await program.parseAsync(words, { from: "user" });
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  } else if (error instanceof AcpRetryError) {
    logError(error.message);
    process.exitCode = exitCodeOfError(error);
  } else {
    throw error;
  }
}
