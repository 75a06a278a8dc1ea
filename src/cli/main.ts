#!/usr/bin/env node
import { CommanderError } from "commander";
import { AcpRetryError } from "../core/errors.js";
import { EXIT, exitCodeOfError } from "./exit-codes.js";
import { buildProgram } from "./program.js";
import { log } from "./terminal.js";

// A reader that has left, as `head` does, must not cut a turn short. The results are all in the outbox.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") process.exitCode ||= EXIT.failed;
  });
}

try {
  const { program, words } = buildProgram(process.argv.slice(2));
  await program.parseAsync(words, { from: "user" });
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  } else if (error instanceof AcpRetryError) {
    log(`error: ${error.message}`);
    process.exitCode = exitCodeOfError(error);
  } else {
    throw error;
  }
}
