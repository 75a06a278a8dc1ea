#!/bin/sh
# The morning after night.sh, in the same folder: see what needs someone, settle it, and export the results.
set -e

acp-retry status
acp-retry show ticket-009 --transcript

# Only you can know what a held prompt has done. Say that a look at your own system shows both tickets fixed.
acp-retry resolve --all --cause agent-exited --done --dry-run
acp-retry resolve --all --cause agent-exited --done

acp-retry status --format csv > results.csv
