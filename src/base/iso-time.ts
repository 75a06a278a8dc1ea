const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d(?::?\d\d)?)?)?$/i;

/** Null unless it is ISO 8601. Without an offset it is local time, and a date alone is that day's start. */
export function parseTime(text: string): number | null {
  const [, day, time = "00:00", zone = ""] = ISO_TIME.exec(text.trim()) ?? [];
  // `Date.parse` would take February 30 for a day in March.
  if (day === undefined || !new Date(day).toJSON()?.startsWith(day)) return null;
  const offset = zone.length === "+01".length ? `${zone}:00` : zone.toUpperCase();
  const at = Date.parse(`${day}T${time}${offset}`);
  return Number.isNaN(at) ? null : at;
}
