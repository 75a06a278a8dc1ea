# What an agent starts in place of an MCP server. Usage: relay NAME PROGRAM [ARG...]
# It starts mcp-relay.mjs outside the agent's process group and tree, as front.sh does a keeper, and waits for it.

acp_can_keep && command -p mkfifo "$acp_question.alive" || exec "${@:2}"
exec 25>&1 26<&0
exec 27< <(
  set -m
  "$acp_node" "$acp_spool/bin/mcp-relay.mjs" "${acp_question##*/}" "$@" 3>&1 >&25 <&26 25>&- 26<&- &
)
read -r acp_code <&27 || exit 137
exit "$acp_code"
