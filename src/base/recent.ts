/** Sets an entry as the newest in a map that keeps at most `limit`. Gives the key that had to go, if one did. */
export function setRecent<K, V>(map: Map<K, V>, limit: number, key: K, value: V): K | undefined {
  map.delete(key);
  map.set(key, value);
  if (map.size <= limit) return undefined;
  const [oldest] = map.keys();
  map.delete(oldest as K);
  return oldest;
}
