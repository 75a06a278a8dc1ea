// The licences of the packages that went into a bundle.
import { readdirSync, readFileSync } from "node:fs";

export function licencesIn({ inputs }, bundleName) {
  const folders = Object.keys(inputs).flatMap(
    (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
  );
  return [...new Set(folders)]
    .sort()
    .map((folder) => licenceOf(folder, bundleName))
    .join("\n");
}

function licenceOf(folder, bundleName) {
  const { name, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
  return `${bundleName} includes ${name}:\n\n${file ? readFileSync(`${folder}/${file}`, "utf8") : `${license}\n`}`;
}
