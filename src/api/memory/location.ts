// Where an outbox is, which project it belongs to, and how to recognise a folder later.
import { realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { attempt } from "../../base/attempt.js";
import { isInside } from "../../base/is-inside.js";
import { hidePasswords, isUrl } from "../../store/postgres/address.js";
import { DEFAULT_DB } from "../defaults.js";

export interface Location {
  /** The file's real path, or the URL without its password. */
  readonly name: string;
  /** The names to keep its record under. The second still finds it after its folder was renamed. */
  readonly recordNames: readonly (readonly string[])[];
  /** The folder that holds both the outbox's file and the work. Null for Postgres. */
  readonly project: string | null;
}

export function locate(db: string): Location {
  if (isUrl(db))
    return { name: hidePasswords(db), recordNames: [["outbox", ...schemaOf(db)]], project: null };
  const name = realPath(db);
  const folder = dirname(resolve(db));
  const isOurFolder = basename(folder) === dirname(DEFAULT_DB);
  const parent = realPath(isOurFolder ? dirname(folder) : folder);
  const parentId = identityOf(parent);
  const byIdentity = parentId === null ? [] : [["outbox", parentId, `${isOurFolder}`, basename(db)]];
  return {
    name,
    recordNames: [["outbox", name], ...byIdentity],
    project: isOurFolder ? parent : commonFolder(process.cwd(), parent),
  };
}

function commonFolder(folder: string, other: string): string {
  return isInside(other, folder) || dirname(folder) === folder
    ? folder
    : commonFolder(dirname(folder), other);
}

/** What picks out one Postgres outbox, whoever connects to it and however. */
function schemaOf(url: string): string[] {
  const [, user, host, database, query] =
    /\/\/(?:([^/?]*)@)?([^/?]*)\/?([^?]*)\??(.*)/.exec(hidePasswords(url)) ?? [];
  const given = new URLSearchParams(query);
  const { PGHOST, PGPORT, PGDATABASE, PGUSER } = process.env;
  return [
    given.get("host") || host || PGHOST,
    given.get("port") || (/:\d+$/.test(host ?? "") ? "" : PGPORT),
    database || PGDATABASE || user || PGUSER,
    given.get("schema"),
  ].map((part) => part ?? "");
}

/**
 * Stays the same when a folder is renamed, and changes when it is deleted and made again. The inode's number alone
 * will not do, since the next new folder is often given it. Null if there is nothing at the path.
 */
export function identityOf(path: string): string | null {
  const stat = attempt(() => statSync(path, { bigint: true }));
  if (stat === undefined) return null;
  if (stat.birthtimeNs > 0) return `${stat.ino}-${stat.birthtimeNs}`;
  // This file system keeps no birth times. Git writes this file once, when it makes a clone.
  const clonedAt = attempt(() => statSync(join(path, ".git", "description")).mtimeMs) ?? null;
  return `${path}-${stat.ino}-${clonedAt}`;
}

/** Follows links as far as the path exists. */
export function realPath(given: string): string {
  const path = resolve(given);
  if (dirname(path) === path) return path;
  return attempt(() => realpathSync.native(path)) ?? join(realPath(dirname(path)), basename(path));
}
