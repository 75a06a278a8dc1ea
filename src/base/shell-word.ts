/** Quotes a word for a POSIX shell. Target names are made of these and are stored, so it cannot change. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
