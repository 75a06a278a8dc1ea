// Import this first. It keeps what we remember of outboxes out of the real home folder, and hides the user's own
// outbox and any re-run of the CI job from the code under test.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const HIDDEN =
  /^(ACP_RETRY_DB$|(GITHUB_RUN|CI_JOB|BUILDKITE|BITBUCKET|TRAVIS|SEMAPHORE|APPVEYOR)_|SYSTEM_\w+ATTEMPT$)/;
for (const name of Object.keys(process.env)) if (HIDDEN.test(name)) delete process.env[name];

const folder = mkdtempSync(join(tmpdir(), "acp-retry-state-"));
process.env.XDG_STATE_HOME = folder;
process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
