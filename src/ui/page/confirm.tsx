// The one dialog through which every order goes. It keeps what was on show when it opened, so a list that moves
// under the pointer cannot turn a click into an order about something else.
import { useMutation } from "@tanstack/preact-query";
import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { Text } from "./parts.js";
import { ask, hasStatus, queries } from "./server.js";
import { count } from "./words.js";

export interface Question {
  /** What will be done, such as "Mark 3 prompts as done". */
  readonly act: string;
  readonly button: string;
  readonly details: ComponentChildren;
  readonly isRisky?: boolean | undefined;
  readonly path: string;
  readonly body: object;
  /** How many prompts it should change. */
  readonly expected?: number;
}

interface Dialogs {
  confirm(question: Question): void;
  tell(news: string): void;
}

const NEWS_MS = 6000;
const DialogsContext = createContext<Dialogs>({ confirm() {}, tell() {} });

export function useDialogs(): Dialogs {
  return useContext(DialogsContext);
}

export function WithDialogs({ children }: { children: ComponentChildren }): VNode {
  const [question, confirm] = useState<Question | null>(null);
  const [news, tell] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => tell(""), NEWS_MS);
    return () => clearTimeout(timer);
  }, [news]);
  return (
    <DialogsContext.Provider value={{ confirm, tell }}>
      {children}
      {question && <Dialog question={question} onClose={() => confirm(null)} />}
      <output class="toast">{news && <Text of={news} />}</output>
    </DialogsContext.Provider>
  );
}

function Dialog({ question, onClose }: { question: Question; onClose: () => void }): VNode {
  const { act, button, details, isRisky, path, body, expected = 1 } = question;
  const { tell } = useDialogs();
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  const { mutate, isPending, error } = useMutation({
    mutationFn: () => ask<{ changed: number }>(path, body),
    onSuccess({ changed }) {
      const left = `${count(expected - changed, "prompt")} changed meanwhile, and stayed as they were.`;
      tell(changed < expected ? `Recorded for ${changed} of ${expected}. ${left}` : `Recorded: ${act}.`);
      dialog.current?.close();
    },
    onSettled: () => void queries.invalidateQueries(),
  });
  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby="question">
      <h2 id="question">
        <Text of={act} />?
      </h2>
      {details}
      {error && (
        <p class="notice bad" role="alert">
          <Text of={error.message} />
        </p>
      )}
      <div class="buttons">
        <button type="button" onClick={() => dialog.current?.close()}>
          Back
        </button>
        <button
          type="button"
          class={isRisky ? "danger" : "primary"}
          disabled={isPending || hasStatus(error, 409)}
          onClick={() => mutate()}
        >
          {button}
        </button>
      </div>
    </dialog>
  );
}
