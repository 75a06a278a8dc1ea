import assert from "node:assert/strict";
import { chmodSync, chownSync, existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, it } from "node:test";
import { openOutbox, withLedger } from "../../src/index.js";
import { meta } from "../rig/raw-client.js";
import { prompts, rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { endOf, pair } from "./ends.js";
import { willingAgent } from "./willing-agent.mjs";

const NOBODY = 65534;
const isRoot = process.geteuid?.() === 0;
const modeOf = (path) => (statSync(path).mode & 0o777).toString(8);

/** File modes do not bind root. So root gives the folder to nobody, and does the work as nobody. */
async function asUser(folder, work) {
  if (!isRoot) return work();
  for (const name of [".", ...readdirSync(folder)]) chownSync(join(folder, name), NOBODY, NOBODY);
  process.seteuid(NOBODY);
  try {
    return await work();
  } finally {
    process.seteuid(0);
  }
}

function agentOn(stream, ran) {
  const agent = endOf(stream, willingAgent({ send: (m) => agent.write(m), ran: (p) => ran.push(p) }));
  void agent.ended.then(agent.close);
  return agent;
}

const USES = {
  async outbox(db, key, ran) {
    const agent = () => {
      const [near, far] = pair();
      agentOn(far, ran);
      return near;
    };
    const outbox = await openOutbox({ db, agent, onWarning: () => {} });
    await outbox
      .send({ key, prompt: key })
      .then(() => outbox.settled(key))
      .finally(() => outbox.close());
  },
  async ledger(db, key, ran) {
    const [near, far] = pair();
    const agent = agentOn(withLedger(far, { db, onWarning: () => {} }), ran);
    const client = endOf(near);
    const { error } = await client.request(1, "session/prompt", {
      sessionId: "s",
      ...meta({ key, attempt: 1 }),
    });
    await client.close();
    await agent.ended;
    // The file is let go a commit later.
    await until("the ledger to close", () => error || !existsSync(`${db}-wal`));
    if (error) throw new Error(error.message);
  },
};

describe("file modes", { skip: process.platform === "win32" }, () => {
  for (const [kind, use] of Object.entries(USES)) {
    for (const [what, pathOf, locked, open] of [
      ["file", (db) => db, 0o400, 0o600],
      ["folder", dirname, 0o500, 0o700],
    ]) {
      it(`lets nothing reach the agent while the ${kind}'s ${what} is read-only, and works again after`, async (t) => {
        const { folder } = rig(t);
        const db = join(folder, "store.db");
        const ran = [];
        await use(db, "a", ran);
        await asUser(folder, async () => {
          chmodSync(pathOf(db), locked);
          await assert
            .rejects(use(db, "b", ran), /cannot (open|use) \S+store\.db: .*(read-only|writable)/)
            .finally(() => chmodSync(pathOf(db), open));
          assert.equal(ran.length, 1);
          await use(db, "b", ran);
        });
        assert.equal(ran.length, 2);
      });
    }
  }

  it("keeps a server's socket, ledger and folders to their owner, under any umask", async (t) => {
    const umask = process.umask(0);
    t.after(() => process.umask(umask));
    const r = rig(t);
    await serve(r, { listen: "unix:made/agent.sock", flags: ["--db", "kept/ledger.db"] });
    const paths = ["made", "kept"].flatMap((name) => [
      name,
      ...readdirSync(r.books.path(name)).map((file) => `${name}/${file}`),
    ]);
    assert.deepEqual(Object.fromEntries(paths.map((path) => [path, modeOf(r.books.path(path))])), {
      made: "700",
      "made/agent.sock": "600",
      "made/agent.sock.lock": "600",
      kept: "700",
      "kept/ledger.db": "600",
      "kept/ledger.db-shm": "600",
      "kept/ledger.db-wal": "600",
    });
  });

  it("makes an empty file private when it becomes an outbox", async (t) => {
    const r = rig(t);
    const db = r.books.path("touched.db");
    writeFileSync(db, "");
    chmodSync(db, 0o666);
    await (await r.open({ db, agent: undefined })).send(prompts("a1")[0]);
    assert.deepEqual([db, `${db}-wal`].map(modeOf), ["600", "600"]);
  });
});
