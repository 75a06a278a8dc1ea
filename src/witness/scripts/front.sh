# What an agent runs in place of its shell. It hands the command to a keeper, and exits as the command does.
# It is below the agent's permission check, so the agent's rules and dialogs see the command as the model wrote it.

# Whether a keeper could work here. It could not in a sandbox, which hides the spool or has pids of its own.
acp_can_keep() {
  [ "${ACP_RETRY_KEPT-}" != "$acp_spool" ] && [ -w "$acp_spool/questions" ] &&
    { [ ! -e /proc/self/ns/pid ] || [ "$(command -p readlink /proc/self/ns/pid)" = "$acp_pid_namespace" ]; }
}

# Usage: acp_keep SESSION TEXT PROGRAM [ARG...], where the program runs the text. SESSION may be empty.
acp_keep() {
  acp_can_keep || exec "${@:3}"
  printf '%s\0' start "$1" "$PWD" "$2" >"$acp_question.ask" &&
    command -p mkfifo "$acp_question.wake" "$acp_question.alive" &&
    exec 24<>"$acp_question.alive" &&
    acp_ask || acp_refuse 'Not run: acp-retry, which records each action first, does not answer.'
  { read -r acp_verdict acp_files acp_tag; IFS= read -r -d '' acp_message; } <"$acp_question.answer"
  case $acp_verdict in
    keep) ;;
    run) exec "${@:3}" 23<&- 24<&- ;;
    *) acp_refuse "$acp_message" ;;
  esac

  # With job control the keeper gets a process group of its own, and its parent exits at once.
  # So neither a kill of the agent's group nor a kill of its tree reaches it.
  exec 25>&1 26<&0
  exec 27< <(
    set -m
    export "$acp_tag=1" ACP_RETRY_KEPT="$acp_spool"
    "$acp_spool/bin/keeper" "$acp_spool/calls/$acp_files" "${@:3}" 27>&1 >&25 <&26 23<&- 25>&- 26<&- &
  )
  exec 24<&-
  read -r acp_code <&27 || exit 137
  # The output is all through, unless a job in the background still holds it open.
  read -r -t 1 <&27
  exit "$acp_code"
}

acp_refuse() {
  printf '%s\n' "$1" >&2
  exit 126
}
