// The page's calls to its server.
import { keepPreviousData, QueryClient, type UseQueryResult, useQuery } from "@tanstack/preact-query";
import { useRef } from "preact/hooks";
import type { Refusal } from "../wire.js";

export const BASE: string = document.documentElement.dataset.base ?? "";
const TOKEN_ITEM = `acp-retry token ${BASE}`;

/** `status` is 0 if the server did not answer. */
class CallError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof CallError && error.status === status;
}

export function keepToken(token: string): void {
  localStorage.setItem(TOKEN_ITEM, token);
}

/** Takes the token out of the address, so that a link copied from here gives nothing away. */
export function takeTokenFromAddress(): void {
  const address = new URL(location.href);
  const token = address.searchParams.get("token");
  if (token === null) return;
  keepToken(token);
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

export async function call(path: string, body?: object): Promise<Response> {
  const token = localStorage.getItem(TOKEN_ITEM);
  const headers = {
    ...(token && { Authorization: `Bearer ${token.replace(/[^!-~]/g, "")}` }),
    ...(body && { "Content-Type": "application/json" }),
  };
  // Under the page's policy of no referrer, a browser may otherwise send `Origin: null`.
  const options = { headers, referrerPolicy: "same-origin", method: body ? "POST" : "GET" } as const;
  const response = await fetch(`${BASE}/api/${path}`, { ...options, body: JSON.stringify(body) }).catch(
    () => {
      throw new CallError(0, "The server does not answer.");
    },
  );
  if (response.ok) return response;
  const refusal = (await response.json().catch(() => null)) as Partial<Refusal> | null;
  throw new CallError(response.status, refusal?.error?.message ?? `The server answered ${response.status}.`);
}

export async function ask<T>(path: string, body?: object): Promise<T> {
  return (await call(path, body)).json();
}

// Loopback works while the browser believes itself offline.
export const queries: QueryClient = new QueryClient({
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

interface Liveness {
  readonly everyMs: number;
  /** Goes on in a hidden tab. */
  readonly inBackground?: boolean;
  /** Shows the last path's data until this one's has come. */
  readonly keepsLast?: boolean;
}

/** A call that takes long is made less often, since the server may also be delivering prompts. */
const REST_FACTOR = 10;
const tookMs = new Map<string, number>();

export function useLive<T>(path: string, { everyMs, inBackground, keepsLast }: Liveness): UseQueryResult<T> {
  return useQuery<T>({
    queryKey: [path],
    queryFn: async () => {
      const start = performance.now();
      const data = await ask<T>(path);
      tookMs.set(path, performance.now() - start);
      return data;
    },
    refetchInterval: () => Math.max(everyMs, Math.min(30_000, REST_FACTOR * (tookMs.get(path) ?? 0))),
    refetchIntervalInBackground: inBackground,
    placeholderData: keepsLast ? keepPreviousData : undefined,
  });
}

/** The error of the last try. A query that has no data yet forgets it during the next, and a message would blink. */
export function useFailure({ error, data, errorUpdateCount }: UseQueryResult<unknown>): Error | null {
  const last = useRef<Error | null>(null);
  last.current = error ?? (data === undefined && errorUpdateCount > 0 ? last.current : null);
  return last.current;
}
