#!/bin/sh
# A night's batch: every row of a spreadsheet, as one command. Run it in an empty folder, with acp-retry on the PATH.
# The example agent dies on the two tickets that mention a crash, so this ends with exit code 6, and held.jsonl gets
# a line for each. To run it again is safe.
here=$(dirname "$0")

acp-retry run "$here/tickets.csv" \
  --key 'ticket-{id}' --prompt-file "$here/prompt.md" --conversation '{customer}' \
  --approve-all --on-held 'cat >> held.jsonl' \
  -- node "$here/../agent.mjs"
