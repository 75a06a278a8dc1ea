export { type DeduplicationOptions, withDeduplication } from "../ledger/a2a/handler.js";
export { a2aTarget } from "./a2a-target.js";
