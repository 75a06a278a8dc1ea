export { fromStream } from "./from-stream.js";
export { toStream } from "./to-stream.js";
