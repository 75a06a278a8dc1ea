/** A constant and not a read of package.json, so that bundlers can take the library. A test keeps them equal. */
export const VERSION = "0.1.0";
