# The hook of Claude Code and Codex, which write an event to its input. Usage: hook gate|wait|tell
#   gate  prints the answer. Without one it exits 2, which stops the tool call.
#   wait  waits for the answer, and goes on without one.
#   tell  leaves the event in the spool, where a later run finds it if acp-retry is gone.

if [ "$1" = tell ]; then
  acp_tell "$(command -p cat)"
  exit 0
fi

if { printf 'hook\0' && command -p cat; } >"$acp_question.ask" && command -p mkfifo "$acp_question.wake" && acp_ask; then
  IFS= read -r -d '' acp_answer <"$acp_question.answer"
  printf '%s' "$acp_answer"
  exit 0
fi
[ "$1" = gate ] || exit 0
echo 'Not run: acp-retry, which records each action first, does not answer.' >&2
exit 2
