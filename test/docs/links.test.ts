import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { it } from "node:test";
import { PAGES, ROOT, read } from "./pages.js";

const anchorsIn = (page) =>
  [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w\- ]/g, "")
      .replaceAll(" ", "-"),
  );

it("every link between pages leads to a file and a heading", () => {
  const links = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
      page,
      file: path === "" ? page : join(dirname(page), path),
      anchor,
    })),
  );
  assert.ok(links.length > 0);
  const leads = ({ file, anchor }) =>
    existsSync(join(ROOT, file)) && (anchor === "" || anchorsIn(file).includes(anchor));
  assert.deepEqual(
    links.filter((link) => !leads(link)),
    [],
  );
});
