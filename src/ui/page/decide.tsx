// The verdict on one prompt, and the buttons that settle it.
import { TriangleAlert } from "lucide-preact";
import type { VNode } from "preact";
import type { Case, Order } from "../wire.js";
import { Action } from "./action.js";
import { useDialogs } from "./confirm.js";
import { PromptLink, Text } from "./parts.js";
import { count, ORDER_WORDS } from "./words.js";

export function Caution({ children }: { children: string }): VNode {
  return (
    <p class="notice warn">
      <TriangleAlert />
      {children}
    </p>
  );
}

export function Decide({ of }: { of: Case }): VNode {
  const { key, state, verdict, action, otherActions, orders, stamp, blockedBy } = of;
  const { confirm } = useDialogs();
  const shown = (state === "in-doubt" || state === "interrupted") && action;
  const askAbout = (order: Order): void => {
    const { act, button, effect, isRisky } = ORDER_WORDS[order];
    const details = (
      <>
        <p>{effect}</p>
        {shown && <Action action={shown} />}
        {verdict.caution && <Caution>{verdict.caution}</Caution>}
      </>
    );
    confirm({ act: act(key), button, details, isRisky, path: "order", body: { key, order, stamp } });
  };
  return (
    <div class="decide">
      <div>
        <p class="headline">{verdict.headline}</p>
        <p class="muted">
          <Text of={verdict.reasons.join(" ")} />
          {blockedBy !== null && (
            <>
              Settle <PromptLink of={blockedBy} /> first.
            </>
          )}
        </p>
      </div>
      {shown && <Action action={shown} />}
      {shown && otherActions > 0 && (
        <p class="muted">
          The timeline has {count(otherActions, "more action")} that may have had an effect.
        </p>
      )}
      {verdict.caution && <Caution>{verdict.caution}</Caution>}
      <div class="buttons">
        {orders.map((order) => (
          <button key={order} type="button" title={ORDER_WORDS[order].effect} onClick={() => askAbout(order)}>
            {ORDER_WORDS[order].button}
          </button>
        ))}
      </div>
    </div>
  );
}
