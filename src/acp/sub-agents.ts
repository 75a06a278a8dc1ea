/** How many sessions are remembered once they are over, for a request that comes late. */
export const PAST_SESSIONS = 1_000;

/** A sub-agent's session belongs to the one that started it, however many sub-agents lie between the two. */
export class SubAgents {
  private readonly roots = new Map<string, string>();

  has(id: string): boolean {
    return this.roots.has(id);
  }

  /** The session that it belongs to, which is itself unless it is a sub-agent's. */
  rootOf(id: string): string {
    return this.roots.get(id) ?? id;
  }

  add(id: string, parent: string): void {
    this.roots.set(id, this.rootOf(parent));
  }

  delete(id: string): void {
    this.roots.delete(id);
  }

  deleteAllOf(root: string): void {
    for (const [id, each] of this.roots) if (each === root) this.roots.delete(id);
  }
}
