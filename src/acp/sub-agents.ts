/** How many sessions are remembered once they are over, for a request that comes late. */
export const PAST_SESSIONS = 1_000;

/** A sub-agent's session belongs to the one that started it, however many sub-agents lie between the two. */
export class SubAgents {
  private readonly roots = new Map<string, { readonly root: string; readonly isGuess: boolean }>();

  has(id: string): boolean {
    return this.roots.has(id);
  }

  /** The session that it belongs to, which is itself unless it is a sub-agent's. */
  rootOf(id: string): string {
    return this.roots.get(id)?.root ?? id;
  }

  /** Whether the agent has not announced it, or a sub-agent that it descends from. */
  isGuess(id: string): boolean {
    return this.roots.get(id)?.isGuess === true;
  }

  add(id: string, parent: string, isGuess: boolean = this.isGuess(parent)): void {
    this.roots.set(id, { root: this.rootOf(parent), isGuess });
  }

  delete(id: string): void {
    this.roots.delete(id);
  }

  deleteAllOf(root: string): void {
    for (const [id, each] of this.roots) if (each.root === root) this.roots.delete(id);
  }
}
