import type { VNode } from "preact";
import type { Approval } from "../wire.js";
import { useDialogs } from "./confirm.js";
import { Text, When } from "./parts.js";

const ANSWERS = {
  approve: { verb: "Approve", button: "Approve and run", effect: "The agent may make this very call, once." },
  deny: { verb: "Deny", button: "Deny", effect: "The call does not run, and the agent is told so." },
} as const;

/** A call that waits for a person, and the buttons that answer it. */
export function Answer({ of }: { of: Approval }): VNode {
  const { key, id, why, deadline } = of;
  const { confirm } = useDialogs();
  const askAbout = (verdict: keyof typeof ANSWERS): void => {
    const { verb, button, effect } = ANSWERS[verdict];
    const details = (
      <>
        <p>{effect}</p>
        <Call of={of} />
      </>
    );
    confirm({
      act: `${verb} the call of ${key}`,
      button,
      details,
      path: "answer",
      body: { key, id, verdict },
    });
  };
  return (
    <div class="decide">
      <div>
        <p class="headline">The agent asks before it acts. This has not run.</p>
        <p class="muted">
          It waits because <Text of={why} />. With no answer, the prompt is held{" "}
          <When at={Date.parse(deadline)} />.
        </p>
      </div>
      <Call of={of} />
      <div class="buttons">
        <button type="button" class="primary" onClick={() => askAbout("approve")}>
          {ANSWERS.approve.button}
        </button>
        <button type="button" onClick={() => askAbout("deny")}>
          {ANSWERS.deny.button}
        </button>
      </div>
    </div>
  );
}

/** The title is the agent's own word for it, so the input is on show too, whole and with nothing to scroll. */
function Call({ of: { title, input, cwd } }: { of: Approval }): VNode {
  return (
    <div class="call">
      {title !== input && (
        <p class="muted">
          <Text of={title} />
        </p>
      )}
      <pre>
        <Text of={input} />
      </pre>
      {cwd !== null && (
        <p class="muted">
          in <Text of={cwd} />
        </p>
      )}
    </div>
  );
}
