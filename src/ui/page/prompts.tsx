import { useMutation } from "@tanstack/preact-query";
import { Download, Search, SearchX, X } from "lucide-preact";
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Link, useSearchParams } from "wouter-preact";
import type { Listing, Row } from "../wire.js";
import { useDialogs } from "./confirm.js";
import { NoPrompts } from "./overview.js";
import { Empty, Loaded, PromptLink, StatePill, Text, When } from "./parts.js";
import { call, useLive } from "./server.js";
import { CAUSE_LABELS, causeLabel, number } from "./words.js";

const TYPING_MS = 250;
const FILTERS: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  state: {
    "": "Any state",
    queued: "Queued",
    running: "Running",
    held: "Held",
    completed: "Completed",
    rejected: "Rejected",
    cancelled: "Cancelled",
  },
  cause: { "": "Any cause", ...CAUSE_LABELS },
  since: {
    "": "Any time",
    "1h": "Last hour",
    "12h": "Last 12 hours",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
  },
};

export function PromptsView(): VNode {
  const [params, setParams] = useSearchParams();
  const query = useLive<Listing>(`prompts?${params}`, { everyMs: 2000, keepsLast: true });
  const conversation = params.get("conversation");
  const set = (name: string, value: string): void => {
    const next = new URLSearchParams(location.search);
    next.delete("page");
    if (value === "") next.delete(name);
    else next.set(name, value);
    setParams(next, { replace: name === "q" });
  };
  return (
    <>
      <header class="title">
        <h1>Prompts</h1>
        <Export params={params} />
      </header>
      <search class="filters">
        <SearchBox value={params.get("q") ?? ""} onSearch={(words) => set("q", words)} />
        {Object.entries(FILTERS).map(([name, choices]) => (
          <select
            key={name}
            aria-label={name}
            value={params.get(name) ?? ""}
            onChange={(event) => set(name, event.currentTarget.value)}
          >
            {Object.entries(choices).map(([value, label]) => (
              <option key={value} value={value}>
                {label}
              </option>
            ))}
          </select>
        ))}
        {conversation !== null && (
          <button type="button" title="Show all conversations" onClick={() => set("conversation", "")}>
            In <Text of={conversation} /> <X />
          </button>
        )}
      </search>
      <Loaded query={query}>
        {(listing) => (
          <section class="card" aria-busy={query.isPlaceholderData}>
            {listing.prompts.length > 0 ? (
              <Table listing={listing} params={params} />
            ) : params.size === 0 ? (
              <NoPrompts />
            ) : (
              <Empty icon={SearchX} title="No prompt matches">
                <Link href="/prompts">Show all prompts</Link>
              </Empty>
            )}
          </section>
        )}
      </Loaded>
    </>
  );
}

function SearchBox({ value, onSearch }: { value: string; onSearch: (words: string) => void }): VNode {
  const [typed, setTyped] = useState<string | null>(null);
  useEffect(() => {
    if (typed === null) return undefined;
    const timer = setTimeout(() => {
      onSearch(typed);
      setTyped((latest) => (latest === typed ? null : latest));
    }, TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <label class="search">
      <Search />
      <input
        type="search"
        aria-label="Search"
        placeholder="Search keys, conversations and prompts"
        maxLength={200}
        value={typed ?? value}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
    </label>
  );
}

/** A plain link could carry the token only in its address, which the browser would keep with the download. */
function Export({ params }: { params: URLSearchParams }): VNode {
  const { tell } = useDialogs();
  const { mutate, isPending } = useMutation({
    async mutationFn() {
      const href = URL.createObjectURL(await (await call(`prompts.csv?${params}`)).blob());
      Object.assign(document.createElement("a"), { href, download: "prompts.csv" }).click();
      URL.revokeObjectURL(href);
    },
    onError: (error) => tell(`The export failed. ${error.message}`),
  });
  return (
    <button type="button" class="end" disabled={isPending} onClick={() => mutate()}>
      <Download /> {isPending ? "Exporting…" : "Export CSV"}
    </button>
  );
}

function Table({ listing, params }: { listing: Listing; params: URLSearchParams }): VNode {
  const { total, pageSize, prompts } = listing;
  const page = Number(params.get("page") ?? 1);
  const before = (page - 1) * pageSize;
  const linkTo = (to: number): string =>
    `/prompts?${new URLSearchParams({ ...Object.fromEntries(params), page: String(to) })}`;
  return (
    <>
      <table>
        <thead>
          <tr>
            <th>Key</th>
            <th>Prompt</th>
            <th>State</th>
            <th>Attempts</th>
            <th>Changed</th>
          </tr>
        </thead>
        <tbody>
          {prompts.map((row) => (
            <TableRow key={row.key} row={row} />
          ))}
        </tbody>
      </table>
      <footer>
        <span class="muted">
          {number(before + 1)} to {number(before + prompts.length)} of {number(total)}
        </span>
        <nav class="buttons small end" aria-label="Pages">
          {page > 1 && (
            <Link class="button" href={linkTo(page - 1)} onClick={() => scrollTo(0, 0)}>
              Newer
            </Link>
          )}
          {before + pageSize < total && (
            <Link class="button" href={linkTo(page + 1)} onClick={() => scrollTo(0, 0)}>
              Older
            </Link>
          )}
        </nav>
      </footer>
    </>
  );
}

function TableRow({ row }: { row: Row }): VNode {
  const { key, conversation, excerpt, cause, blockedBy, attempts, updatedAt } = row;
  const why = blockedBy === null ? cause && causeLabel(cause) : `Behind ${blockedBy}`;
  return (
    <tr>
      <td>
        <PromptLink of={key} />
      </td>
      <td class="one-line">
        {conversation !== null && (
          <span class="tag">
            <Text of={conversation} />
          </span>
        )}
        {excerpt === null ? <span class="muted">Very long, or pruned</span> : <Text of={excerpt} />}
      </td>
      <td class="one-line">
        <StatePill of={row} /> <span class="muted why">{why && <Text of={why} />}</span>
      </td>
      <td class="muted">{attempts}</td>
      <td class="muted">
        <When at={updatedAt} />
      </td>
    </tr>
  );
}
