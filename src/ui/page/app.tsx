// The frame around every view: navigation, the banners, and the question for a token.
import { useMutation } from "@tanstack/preact-query";
import { CirclePause, KeyRound, SunMoon, Unplug } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { Link, Route, Switch, useLocation } from "wouter-preact";
import type { NeedsYou, Overview } from "../wire.js";
import { useDialogs } from "./confirm.js";
import { useShortcuts } from "./keyboard.js";
import { NeedsYouView, needing } from "./needs-you.js";
import { OverviewView } from "./overview.js";
import { Empty, Text, When } from "./parts.js";
import { PromptView } from "./prompt.js";
import { PromptsView } from "./prompts.js";
import { ask, BASE, hasStatus, keepToken, queries, useFailure, useLive } from "./server.js";
import { toggleTheme } from "./theme.js";
import { number } from "./words.js";

export function App(): VNode {
  const overview = useLive<Overview>("overview", { everyMs: 2000 });
  const needs = useLive<NeedsYou>("needs-you", { everyMs: 2000, inBackground: true });
  const failure = useFailure(overview);
  const waiting = needs.data ? needing(needs.data) : 0;
  const [path] = useLocation();
  useShortcuts();
  useEffect(() => void scrollTo(0, 0), [path]);
  useEffect(() => {
    document.title = waiting > 0 ? `(${number(waiting)}) acp-retry` : "acp-retry";
  }, [waiting]);
  if (hasStatus(failure, 401)) return <SignIn />;
  return (
    <>
      <header class="top">
        <Link class="brand" href="/">
          <img src={`${BASE}/assets/icon.svg`} alt="" /> acp-retry
        </Link>
        <nav aria-label="Views">
          <Tab href="/" isCurrent={path === "/"}>
            Overview
          </Tab>
          <Tab href="/needs-you" isCurrent={path === "/needs-you"}>
            Needs you {waiting > 0 && <span class="counter">{number(waiting)}</span>}
          </Tab>
          <Tab href="/prompts" isCurrent={path.startsWith("/prompt")}>
            Prompts
          </Tab>
        </nav>
        <span class={`live end ${failure ? "bad" : "good"}`}>{failure ? "Offline" : "Live"}</span>
        <button type="button" class="square" aria-label="Switch between light and dark" onClick={toggleTheme}>
          <SunMoon />
        </button>
      </header>
      <main>
        {failure && overview.data && (
          <p class="notice bad" role="alert">
            <Unplug />
            <span>
              <Text of={failure.message} /> What you see was read <When at={overview.dataUpdatedAt} />. The
              page keeps trying.
            </span>
          </p>
        )}
        {overview.data && <Standstill {...overview.data} />}
        <Switch>
          <Route path="/needs-you">
            <NeedsYouView query={needs} />
          </Route>
          <Route path="/prompts" component={PromptsView} />
          <Route path="/prompt" component={PromptView} />
          <Route>
            <OverviewView query={overview} needs={needs.data} />
          </Route>
        </Switch>
      </main>
      <footer class="shortcuts">
        <kbd>1</kbd> <kbd>2</kbd> <kbd>3</kbd> views <kbd>/</kbd> search <kbd>j</kbd> <kbd>k</kbd> next and
        previous prompt
      </footer>
    </>
  );
}

function Tab({
  href,
  isCurrent,
  children,
}: {
  href: string;
  isCurrent: boolean;
  children: ComponentChildren;
}): VNode {
  return (
    <Link href={href} aria-current={isCurrent ? "page" : undefined}>
      {children}
    </Link>
  );
}

/** Says why queued prompts are not moving. */
function Standstill({ pause, workers, counts }: Overview): VNode | null {
  const { tell } = useDialogs();
  const { mutate: tryNow } = useMutation({
    mutationFn: () => ask("resume", {}),
    onSuccess: () => queries.invalidateQueries(),
    onError: (error) => tell(error.message),
  });
  if (pause === null && (workers.length > 0 || !counts.queued)) return null;
  const nextTry = workers.length > 0 && pause?.until;
  return (
    <p class="notice warn" role="status">
      <CirclePause />
      <span>
        {pause && (
          <>
            <strong>Sending is paused.</strong> <Text of={pause.reason} />{" "}
          </>
        )}
        {workers.length === 0 && (
          <>
            No worker is running. What is queued waits for the next <code>acp-retry run</code>.
          </>
        )}
        {nextTry && (
          <>
            Next try: <When at={nextTry} />.
          </>
        )}
      </span>
      {nextTry && (
        <button type="button" class="end" onClick={() => tryNow()}>
          Try now
        </button>
      )}
    </p>
  );
}

function SignIn(): VNode {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    keepToken(String(new FormData(event.target as HTMLFormElement).get("token")));
    void queries.resetQueries();
  };
  return (
    <main class="narrow">
      <div class="card">
        <Empty icon={KeyRound} title="This page is locked">
          <p>
            Open the address that <code>acp-retry</code> printed when it last started, or enter the token. If
            the page is part of another site, log in there.
          </p>
          <form class="buttons" onSubmit={submit}>
            <input
              name="token"
              type="password"
              autocomplete="off"
              aria-label="Token"
              placeholder="Token"
              required
            />
            <button type="submit" class="primary">
              Unlock
            </button>
          </form>
        </Empty>
      </div>
    </main>
  );
}
