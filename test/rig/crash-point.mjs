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
    const name = nameOf.apply(this, args);
    if (name) step(`before ${name}`);
    const result = original.apply(this, args);
    if (name) step(`after ${name}`);
    return result;
  };
}

around(Database.prototype, "exec", (sql) => sql.includes("CREATE") && "migration");

// Only a transaction that has changed something counts. How many others there are depends on timing.
const changesIn = (db) => db.prepare("SELECT total_changes()").pluck().get();
let changesAtBegin = 0;
around(Object.getPrototypeOf(new Database(":memory:").prepare("SELECT 1")), "run", function () {
  if (this.source.startsWith("BEGIN")) changesAtBegin = changesIn(this.database);
  return this.source === "COMMIT" && changesIn(this.database) !== changesAtBegin && "commit";
});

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
