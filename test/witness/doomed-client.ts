// A client in a process of its own, for a test to kill. It prints what a later run would find in its outbox.
import { connect } from "./client.js";

const [cwd, state, steps] = process.argv.slice(2);
process.env.XDG_STATE_HOME = state;
const client = await connect(cwd, { env: { LINGER: "1" } });
console.log(
  JSON.stringify({ record: client.record(), sessionId: client.sessionId, busySince: client.busySince }),
);
await client.prompt(...JSON.parse(steps));
