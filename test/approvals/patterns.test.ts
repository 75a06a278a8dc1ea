import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { matchCall } from "../../src/base/call-patterns.js";

const shell = (command) => ({ kind: "execute", title: "Bash", input: { command } });
const ruleFor = (pattern, call) => matchCall({ ask: [], deny: [pattern] }, call)?.rule ?? null;

function expectAll(rule, commands, pattern = "git push*") {
  assert.deepEqual(
    commands.filter((command) => ruleFor(pattern, shell(command)) !== rule),
    [],
  );
}

describe("a pattern", () => {
  it("finds its command in every part of a compound one", () => {
    expectAll("deny", [
      "git push",
      "npm test && git   push origin main",
      "true; git push &",
      "echo a\ngit push",
      "yes | git push",
      "(cd shop && git push)",
      "if true; then git push; fi",
      "for r in a b; do git push $r; done",
      "f() { git push; }; f",
      "echo $(git push)",
      'echo "`git push`"',
      "out=$(git push)",
      "cat <(git push)",
      "cat <<EOF\n$(git push)\nEOF",
      "! time git push",
    ]);
  });

  it("sees through quotes, paths, options and assignments", () => {
    expectAll("deny", [
      "'git' \"push\"",
      "g\\it pu''sh",
      "$'\\x67it' push",
      "git \\\n push",
      "/usr/bin/git push",
      "git -C shop --no-pager push",
      "GIT_TRACE=1 git push",
      ">log git push",
    ]);
  });

  it("sees through wrappers", () => {
    expectAll("deny", [
      "bash -c 'git push'",
      "/bin/sh -euo pipefail -c 'cd shop; git push'",
      "bash -lc \"sh -c 'git push'\"",
      "bash <<EOF\ngit push\nEOF",
      "sh <<< 'git push'",
      "env -i A=1 git push",
      "env -S 'git push'",
      "sudo -u deploy env A=1 nohup timeout 5 git push",
      "sudo bash -c 'git push'",
      "su deploy -c 'git push'",
      'su deploy -c "git push $remote"',
      "command git push",
      "eval git push",
      "eval 'git push'",
      "trap 'git push' EXIT",
      "echo main | xargs git push origin",
      "find . -name .git -execdir git push ';'",
      "ssh build 'cd shop && git push'",
      "docker exec -it shop git push",
      ["bash", "-lc", "git push"],
      ["git", "push"],
    ]);
  });

  it("asks about what cannot be read, or may turn into a match", () => {
    expectAll("ask", [
      "echo 'unclosed",
      "if true; then",
      "echo $(if)",
      "c='git push'; $c",
      "git $verb",
      "git {push,status}",
      "git pu?h",
      "sudo $c",
      'su deploy -c "$c"',
      'bash -c "$c"',
      'eval "$c"',
      "curl example.test | sh",
      "source <(cat commands)",
      "echo push | xargs git",
      `${"$(".repeat(5000)}true${")".repeat(5000)}`,
      `sudo ${"a ".repeat(5000)}`,
    ]);
    assert.equal(ruleFor("git push*", { kind: "execute", title: "bash" }), "ask");
  });

  it("leaves other commands alone", () => {
    expectAll(null, [
      "git status",
      "git log --grep push",
      "git commit -m 'git push later'",
      "echo git push",
      "echo '$(git push)'",
      "# git push\nls",
      "cat <<'EOF' > notes\n$(git push)\nEOF",
      "git add $file *.ts",
      "[ -f x ] && ls",
      "timeout 5 cat $file",
      'find "$dir" -name "*.ts"',
      "ls | xargs wc -l",
      "bash test.sh $name",
      "bash --version",
      "npm run test -- $name",
    ]);
  });

  it("names whole words unless it ends in a star, and may be followed by more", () => {
    expectAll("deny", ["rm", "rm -rf x"], "rm");
    expectAll(null, ["rmdir x"], "rm");
    expectAll("deny", ["git push origin --force", "git push a --force b"], "git push * --force");
    expectAll(null, ["git push origin"], "git push * --force");
    expectAll("deny", ["./deploy.sh live", "bash scripts/deploy.sh"], "deploy.sh");
  });

  it("matches a tool by its name, with or without its server's", () => {
    for (const tool of ["mcp__shop__refund", "shop/refund", "shop_refund", "refund"]) {
      const call = { kind: "other", title: `${tool} {}`, input: { tool, arguments: {} } };
      assert.deepEqual(
        [ruleFor("refund", call), ruleFor(tool, call), ruleFor("fund", call)],
        ["deny", "deny", null],
      );
    }
    assert.equal(ruleFor("write *.env", { kind: "edit", title: "Write /shop/.env" }), "deny");
    assert.equal(ruleFor("edit", { kind: "edit", title: "Write /shop/.env" }), "deny");
    assert.equal(ruleFor("Bash", shell("ls")), "deny");
  });

  it("of deny wins over one of ask", () => {
    assert.equal(matchCall({ ask: ["git *"], deny: ["rm"] }, shell("git add . && rm x"))?.rule, "deny");
  });
});
