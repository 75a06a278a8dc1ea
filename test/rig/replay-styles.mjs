// The ways in which the scripted agent replays a session's history.
const chunk = (role, text) => ({ sessionUpdate: `${role}_message_chunk`, content: { type: "text", text } });

const STYLES = {
  faithful: ({ role, text }) => [chunk(role, text)],
  /** In pieces of three characters, with context that nobody sent in front and behind. */
  mangled({ role, text }) {
    const whole = role === "user" ? `<context>\ncwd: shop\n</context>\n${text}\n[1 file attached]` : text;
    return whole.match(/.{1,3}/gs).map((piece) => chunk(role, piece));
  },
  reworded: ({ role, text }) => [
    chunk(role, role === "user" ? `The user wrote ${text.length} letters` : text),
  ],
  nothing: () => [],
};

export function replayOf(history, style = "faithful") {
  return history.filter(({ role }) => role !== "none").flatMap(STYLES[style]);
}
