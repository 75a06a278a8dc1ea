// For tests that need a server which a machine may not have.

/** The value for a test's `skip` option: false if nothing is missing. With ACP_RETRY_NO_SKIPS=1 it throws instead. */
export function skipUnless(present, reason) {
  if (present) return false;
  if (process.env.ACP_RETRY_NO_SKIPS === "1")
    throw new Error(`${reason}, and ACP_RETRY_NO_SKIPS forbids a skip`);
  return reason;
}
