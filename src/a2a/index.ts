export { type DeduplicationOptions, withDeduplication } from "./handler.js";
export { a2aTarget } from "./target.js";
