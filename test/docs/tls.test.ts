import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { it } from "node:test";
import { prompts, rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { freePort } from "../servers/free-port.mjs";
import { skipUnless } from "../servers/skip.mjs";
import { samplesIn } from "./pages.js";

const isThere = (program, ...args) => spawnSync(program, args).status === 0;
const NGINX = ["nginx", "/usr/sbin/nginx"].find((program) => isThere(program, "-v"));
const skip = skipUnless(NGINX && isThere("openssl", "version"), "nginx or openssl is not installed");

it("the docs' nginx settings put TLS in front of serve", { skip }, async (t) => {
  const r = rig(t);
  const env = { ACP_RETRY_TOKEN: "a-token-for-this-test", NODE_EXTRA_CA_CERTS: r.books.path("agent.pem") };
  const subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  const request = `req -x509 -newkey rsa:2048 -nodes -days 1 -keyout agent.key -out agent.pem ${subject}`;
  execFileSync("openssl", request.split(" "), { cwd: r.folder, stdio: "ignore" });
  const { address } = await serve(r, { listen: "ws://127.0.0.1:0", env });
  const front = `127.0.0.1:${await freePort()}`;
  const site = samplesIn("docs/production.md")
    .find(({ language }) => language === "nginx")
    .code.replace("443", front)
    .replace("127.0.0.1:8731", new URL(address).host)
    .replaceAll("/etc/ssl", r.folder);
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (name) => `${name}_temp_path temp;`,
  );
  const settings = `daemon off; master_process off; pid pid; events {} http { access_log off; ${folders.join(" ")} ${site} }`;
  writeFileSync(r.books.path("nginx.conf"), settings);
  const nginx = spawn(NGINX, ["-p", r.folder, "-c", "nginx.conf", "-e", "stderr"], {
    stdio: ["ignore", "ignore", "inherit"],
  });
  t.after(() => nginx.kill("SIGKILL"));
  await until("nginx", () => existsSync(r.books.path("pid")));
  const { code, stderr } = await r.start(["run", r.inbox(prompts("a1")), "--connect", `wss://${front}`], {
    env,
  }).done;
  assert.deepEqual([code, r.effects()], [0, ["a1"]], stderr);
});
