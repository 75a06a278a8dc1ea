# Runs one command, outlives the agent, and records how the command ended. Usage: keeper FILES PROGRAM [ARG...]
#   FILES.pid   before the command starts. Without it, the command never started.
#   FILES.out   the end of its output.
#   FILES.code  its exit code, once the jobs that it left in the background have ended too.
# Descriptor 24 is a FIFO that shows that the keeper lives. On 27 the front waits for two lines: the exit code,
# and then word that the output has been passed on.

acp_files=$1
shift
echo $$ >"$acp_files.pid" || exit
# The command shares the agent's terminal, if there is one, from outside its foreground.
[ ! -t 0 ] || trap '' TTOU
exec 25>&1 26>&2 2>/dev/null

acp_tell_front() {
  trap '' PIPE
  echo "$1" >&27
}

# The command and its jobs inherit descriptor 28, so `tail` ends only when all of them have.
acp_run() {
  (exec "$@" 2>&29 24<&- 25>&- 26>&- 27>&- 29>&- 30>&-)
  acp_code=$?
  echo $acp_code >"$acp_files.exit"
  acp_tell_front $acp_code
}

# With SIGPIPE ignored, `tee` goes on when the agent no longer reads, so the command never sees a broken pipe.
# It and `tail` also outlast SIGTERM, or a command that is being stopped would die of SIGPIPE before it had cleaned up.
acp_copy() {
  trap '' PIPE TERM
  command -p tee /dev/fd/28
}

# Without job control, what runs in the background would lose its input and ignore SIGINT.
set -m
{
  if [ /dev/fd/25 -ef /dev/fd/26 ]; then
    # One pipe keeps the two streams in their order.
    acp_run "$@" 29>&1 | acp_copy >&25
  else
    { acp_run "$@" 29>&1 >&30 | acp_copy >&26; } 30>&1 | acp_copy >&25
  fi
  acp_tell_front passed
} 28>&1 | {
  exec >"$acp_files.out" 25>&- 26>&-
  trap '' TERM
  command -p tail -c "$acp_output_bytes"
} &
# Some agents wait for the end of the output, and a job that has let go of it must not keep them waiting.
exec <&- >&2 25>&- 26>&-

wait $! && read -r acp_code <"$acp_files.exit" && echo "$acp_code" >"$acp_files.code"
