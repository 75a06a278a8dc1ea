// The parts of the built product that the simulation puts together. They get its clock, processes and disk.
export { outboxOver } from "../../dist/api/open-outbox.js";
export { openProxy } from "../../dist/api/open-proxy.js";
export { routeOf } from "../../dist/api/route.js";
export { wireOutbox } from "../../dist/api/wiring.js";
export { AcpRetryError } from "../../dist/core/errors.js";
export { ClientEnd } from "../../dist/ledger/client-end.js";
export { Gateway } from "../../dist/ledger/gateway.js";
export { Ledger } from "../../dist/ledger/ledger.js";
export { Server } from "../../dist/ledger/serve/server.js";
export { MemoryStore } from "../../dist/store/memory-store.js";
export { promptFrom } from "../../dist/store/rows.js";
export { LEDGER, OUTBOX } from "../../dist/store/sqlite/migrations.js";
export { PromptTables } from "../../dist/store/sqlite/prompt-tables.js";
export { SqliteLedger } from "../../dist/store/sqlite/sqlite-ledger.js";
export { SqliteStore } from "../../dist/store/sqlite/sqlite-store.js";
