# How a shell script asks acp-retry a question. src/witness/questions.ts has the other side and the protocol.
# The caller sets acp_spool, and writes the question to "$acp_question.ask".
# Every name starts with acp_, so that none replaces a variable that a command is to inherit.

acp_question=$acp_spool/questions/$$-$RANDOM$RANDOM

# Opens the bell as descriptor 22. Opening a FIFO to write waits for a reader, so for a moment we are one.
acp_open_bell() {
  [ -p "$acp_spool/bell" ] && exec 21<>"$acp_spool/bell" 22>"$acp_spool/bell" 21<&-
}

# Fails once acp-retry is gone, since then the bell has no reader.
acp_ring() {
  trap '' PIPE
  printf '%s\n' "$1" >&22
  local acp_status=$?
  trap - PIPE
  return $acp_status
} 2>/dev/null

# Leaves the event that its arguments spell in the spool, where a later run finds it if acp-retry is gone.
acp_tell() {
  { printf 'hook\0' && printf '%s' "$@"; } >"$acp_question.tell" && acp_open_bell && acp_ring "${acp_question##*/}.tell"
} 2>/dev/null 22>/dev/null

# Waits for "$acp_question.answer", and fails if none will come. The caller has made the FIFO "$acp_question.wake".
# That stays open as descriptor 23, by which acp-retry can tell that this process lives.
acp_ask() {
  exec 23<>"$acp_question.wake" && acp_open_bell && acp_ring "${acp_question##*/}.ask" || return
  until [ -e "$acp_question.answer" ]; do
    read -r -t 1 <&23 || { [ "$SECONDS" -lt "$acp_patience" ] && acp_ring ''; } || return
  done
  exec 22>&-
}
