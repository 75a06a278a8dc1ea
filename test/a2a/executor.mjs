// An A2A executor that follows the same scripts as the rig's ACP agent, and keeps the same books.
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent } from "@a2a-js/sdk/server";

const STATES = { end_turn: "COMPLETED", cancelled: "CANCELED", refusal: "REJECTED" };
const forever = () => new Promise(() => {});
const spoken = (text) => ({ messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }] });
const statusOf = (state, text) => ({
  state: `TASK_STATE_${state}`,
  timestamp: new Date().toISOString(),
  message: text && spoken(text),
});

/** `host` is the server: its `cut`, `endStreams` and `die` are steps too. */
export function scriptedExecutor(books, host) {
  const cancels = new Map();
  const contexts = new Map();

  function turnOf(request, bus, name) {
    const { taskId, task } = request;
    let { contextId } = request;
    let saved = false;
    const save = () => {
      if (saved) return;
      saved = true;
      contexts.set(taskId, contextId);
      bus.publish(
        AgentEvent.task(task ?? Task.fromJSON({ id: taskId, contextId, status: statusOf("WORKING") })),
      );
    };
    const status = (state, text) => {
      save();
      const update = { taskId, contextId, status: statusOf(state, text) };
      bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON(update)));
      return true;
    };
    const cancelled = new Promise((resolve) => cancels.set(taskId, resolve));
    // A step that gives true ends the turn.
    return {
      save,
      act: () => books.add("effects", name),
      say(text = `did ${name}`) {
        save();
        const artifact = { artifactId: "answer", parts: [{ text }] };
        const update = TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact, append: true });
        bus.publish(AgentEvent.artifactUpdate(update));
      },
      reply() {
        bus.publish(AgentEvent.message(Message.fromJSON({ ...spoken(`did ${name}`), contextId })));
        return true;
      },
      context(own) {
        contextId = own;
      },
      /** The SDK throws on an update that comes before its task, when the executor has already run. */
      "update-first"() {
        saved = true;
        return status("COMPLETED");
      },
      question: (text) => status("INPUT_REQUIRED", text),
      "need-login": () => void status("AUTH_REQUIRED", "Sign in at the portal"),
      error: (code) => status("FAILED", `error ${code}`),
      end: (stopReason) => status(STATES[stopReason]),
      /** Returns without a word, so that the SDK has no result to give. */
      vanish: () => true,
      mark: (mark) => books.add("marks", mark),
      async await(mark) {
        while (!books.lines("marks").includes(mark)) await (host.stopped ? forever() : delay(10));
      },
      "await-cancel": () => cancelled,
      hang: forever,
      cut: () => host.cut(),
      "end-stream": () => host.endStreams(),
      die: () => host.die().then(forever),
    };
  }

  return {
    async execute(request, bus) {
      // A follow-up has a preface, and the agent does what its last part asks.
      const name = request.userMessage.parts.at(-1).content.value;
      const script = JSON.parse(books.text("script.json"));
      const nth = books.lines("calls").filter((call) => call === name).length;
      books.add("calls", name);
      const turn = turnOf(request, bus, name);
      for (const step of [
        ...(script[name]?.[nth] ?? script.turn ?? ["save", "act", "say"]),
        "end:end_turn",
      ]) {
        const [, verb, argument] = /^([^:]+)(?::(.*))?$/s.exec(step);
        if ((await turn[verb](argument)) === true) break;
      }
      cancels.delete(request.taskId);
    },
    async cancelTask(taskId, bus) {
      books.add("cancels", taskId);
      if (cancels.has(taskId)) return cancels.get(taskId)();
      const update = { taskId, contextId: contexts.get(taskId), status: statusOf("CANCELED") };
      bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON(update)));
    },
  };
}
