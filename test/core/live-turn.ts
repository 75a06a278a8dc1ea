// Plays inputs to the turn's reducer under a clock that only deadlines move, and applies what it saves.
import { begin } from "../../src/core/change.js";
import { nextDeadline, step } from "../../src/core/turn.js";
import { endingOf } from "../../src/core/turn-end.js";
import { newTurn } from "../../src/core/turn-state.js";
import { sending } from "./subjects.js";

const RULES = {
  ...{ idleMs: 600_000, turnMs: null, backgroundMs: 60_000, lateMs: 0 },
  ...{ interactive: false, hasLedger: false, seesCommands: false, rejoins: false },
};

export const END = { type: "answered", answer: { type: "answered", stopReason: "end_turn" } };
export const say = (text, messageId) => ({ type: "text", edit: { type: "append", text, messageId } });
export const tool = (status, id = "t", kind = "execute") => ({
  type: "tool-call",
  action: { id, kind, title: `run ${id}`, status },
});

export function liveTurn(rules = {}, current = sending(), toolCalls = []) {
  const self = {
    now: 0,
    inputClosed: false,
    state: newTurn({ ...RULES, ...rules }, 0),
    stored: begin(current),
    ending: () => endingOf(self.state),
    /** Gives the last step. */
    take(...inputs) {
      let last = null;
      for (const input of inputs) {
        const { now, inputClosed } = self;
        last = step(self.state, input, { now, linkOpen: true, inputClosed, isNews: true });
        self.state = last.turn;
        self.stored = last.save.reduce((change, part) => part(change), self.stored);
      }
      return last;
    },
    /** Lets time pass until the turn is quiet, or until this time. */
    wait(until = Number.POSITIVE_INFINITY) {
      while (self.state.phase !== "quiet" && nextDeadline(self.state) < until) {
        self.now = Math.max(self.now, nextDeadline(self.state));
        self.take({ type: "deadline" });
      }
      if (self.state.phase !== "quiet") self.now = until;
      return self;
    },
  };
  self.take({ type: "recall", prompt: current.prompt, toolCalls }, { type: "written" });
  return self;
}
