import { useEffect } from "preact/hooks";
import { useLocation } from "wouter-preact";

/** No key gives an order: those all go through a button and its dialog. */
export function useShortcuts(): void {
  const [path, navigate] = useLocation();
  useEffect(() => {
    const shortcuts: Record<string, () => void> = {
      1: () => navigate("/"),
      2: () => navigate("/needs-you"),
      3: () => navigate("/prompts"),
      j: () => moveFocus(1),
      k: () => moveFocus(-1),
      "/": () => {
        if (path !== "/prompts") navigate("/prompts");
        // By then the view has been drawn.
        setTimeout(() => document.querySelector<HTMLElement>("input[type=search]")?.focus());
      },
    };
    const onKey = (event: KeyboardEvent): void => {
      const field = (event.target as Element).closest<HTMLElement>("input, select, dialog");
      if (event.key === "Escape" && field?.matches("input")) field.blur();
      const shortcut = shortcuts[event.key];
      if (!shortcut || field || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      shortcut();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [path, navigate]);
}

function moveFocus(by: number): void {
  const rows = [...document.querySelectorAll<HTMLElement>("[data-row]")];
  rows[Math.max(0, rows.indexOf(document.activeElement as HTMLElement) + by)]?.focus();
}
