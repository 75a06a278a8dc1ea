// Preloaded into the command, to SIGKILL it at its Nth step. A step is the moment before or after a COMMIT, or
// before or after a write to the agent. CRASH_AT is N; the step at which it died is added to the file "crashes".
import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import Database from "better-sqlite3";
import { booksIn } from "./books.mjs";

const crashAt = Number(process.env.CRASH_AT);
let steps = 0;

function step(name) {
  if (++steps !== crashAt) return;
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
