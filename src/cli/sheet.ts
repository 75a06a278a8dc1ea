import { type Rows, sheetLines } from "../base/sheet.js";
import { writeStdout } from "./terminal.js";

export async function printSheet(rows: Rows): Promise<void> {
  for await (const line of sheetLines(rows)) writeStdout(line);
}
