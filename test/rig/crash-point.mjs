// Preloaded into the command, to SIGKILL it just before or after a COMMIT or a write to the agent. CRASH_AT names
// the step, as in "before commit", and CRASH_NTH which of those. If it dies, it adds the step to the file "crashes".
import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import Database from "better-sqlite3";
import { booksIn } from "./books.mjs";

const { CRASH_AT, CRASH_NTH } = process.env;
let steps = 0;

function step(name) {
  if (name !== CRASH_AT || ++steps !== Number(CRASH_NTH)) return;
  booksIn(".").add("crashes", name);
  process.kill(process.pid, "SIGKILL");
}

function around(object, method, nameOf) {
  const original = object[method];
  object[method] = function (...args) {
    const name = nameOf(...args);
    if (name) step(`before ${name}`);
    const result = original.apply(this, args);
    if (name) step(`after ${name}`);
    return result;
  };
}

around(Database.prototype, "exec", (sql) =>
  sql === "COMMIT" ? "commit" : sql.includes("CREATE") && "migration",
);

const methodIn = (line) => JSON.parse(line).method ?? "an answer";

const { connect } = net;
net.connect = (...args) => {
  const socket = connect(...args);
  around(socket, "write", methodIn);
  return socket;
};

const { spawn } = childProcess;
childProcess.spawn = (...args) => {
  const child = spawn(...args);
  step("after spawn");
  if (child.stdin) around(child.stdin, "write", methodIn);
  return child;
};
syncBuiltinESMExports();
