// The page follows the system's theme until the user picks the other one.
const THEME_ITEM = "acp-retry theme";

export function applyTheme(): void {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME_ITEM) ?? "";
}

export function toggleTheme(): void {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME_ITEM) === other) localStorage.removeItem(THEME_ITEM);
  else localStorage.setItem(THEME_ITEM, other);
  applyTheme();
}
