// How the benchmark's agent makes a refund. If its client gives it hooks and a shell prefix, it uses them as Claude
// Code does, so the product's real witness and keeper are at work. Otherwise it just writes the line.
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");

class PlainTools {
  constructor(cwd) {
    this.cwd = cwd;
  }

  async prompted() {}

  async allows() {
    return true;
  }

  async refund(key, _toolCallId, acted) {
    fs.appendFileSync(`${this.cwd}/effects`, `${JSON.stringify(key)}\n`);
    await acted();
  }
}

/** It goes on until its input ends, so a fault after its effect strikes while it still runs. */
const commandFor = (key) => `echo '"${key}"' >>effects; echo acted; read -r _ || true`;
const bashCall = (key, toolCallId) => ({
  tool_name: "Bash",
  tool_use_id: toolCallId,
  tool_input: { command: commandFor(key) },
});

class HookedTools {
  constructor(cwd, sessionId, hooks) {
    Object.assign(this, { cwd, sessionId, hooks });
  }

  /** Gives whether the hook has no objection. */
  async #hook(event, fields) {
    const { command, args } = this.hooks[event][0].hooks[0];
    const child = spawn(command, args, { stdio: ["pipe", "pipe", "ignore"] });
    let output = "";
    child.stdout.on("data", (text) => (output += text));
    const input = { hook_event_name: event, session_id: this.sessionId, cwd: this.cwd, ...fields };
    child.stdin.on("error", () => {}).end(JSON.stringify(input));
    const [code] = await once(child, "close");
    return code === 0 && !output.includes('"permissionDecision":"deny"');
  }

  prompted() {
    return this.#hook("UserPromptSubmit");
  }

  allows(key, toolCallId) {
    return this.#hook("PreToolUse", bashCall(key, toolCallId));
  }

  async refund(key, toolCallId, acted) {
    const text = `true && eval '${commandFor(key).replaceAll("'", "'\\''")}' && pwd -P >| /dev/null`;
    const env = { ...process.env, CLAUDE_CODE_SESSION_ID: this.sessionId };
    const shell = spawn(env.CLAUDE_CODE_SHELL_PREFIX, [text], { cwd: this.cwd, env, stdio: "pipe" });
    const exited = once(shell, "exit");
    try {
      const hasActed = await Promise.race([
        once(shell.stdout, "data").then(Boolean),
        exited.then(() => false),
      ]);
      if (hasActed) await acted();
    } finally {
      shell.stdin.destroy();
    }
    const [code] = await exited;
    const call = bashCall(key, toolCallId);
    if (code === 0) await this.#hook("PostToolUse", { ...call, tool_response: { stdout: "acted" } });
    else await this.#hook("PostToolUseFailure", { ...call, error: `Exit code ${code}` });
  }
}

exports.toolsFor = (cwd, sessionId, meta) => {
  const hooks = meta?.claudeCode?.options.settings.hooks;
  return hooks === undefined ? new PlainTools(cwd) : new HookedTools(cwd, sessionId, hooks);
};
