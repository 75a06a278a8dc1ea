// How the benchmark's agent makes a refund. As a rule it just writes the line. In the witnessed rows it runs a
// command in the way that a known agent does, so that the product's real witness and keeper are at work.
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");

/** It goes on until its input ends, so a fault after its effect strikes while it still runs. */
const commandFor = (key) => `echo '"${key}"' >>effects; echo acted; read -r _ || true`;

/** Calls `acted` after the command's effect, and gives its exit code. */
async function runCommand(program, args, options, acted) {
  const shell = spawn(program, args, options);
  const exited = once(shell, "exit");
  try {
    const spoke = once(shell.stdout, "data").then(() => true);
    if (await Promise.race([spoke, exited.then(() => false)])) await acted();
  } finally {
    shell.stdin.destroy();
  }
  return (await exited)[0];
}

class PlainTools {
  constructor(sessionId, { cwd, _meta }) {
    Object.assign(this, { sessionId, cwd, meta: _meta });
  }

  titleFor(key) {
    return `refund ${key}`;
  }

  async opened() {}

  async prompted() {}

  async allows() {
    return true;
  }

  /** Gives false if the command was refused. */
  async refund(key, _toolCallId, acted) {
    fs.appendFileSync(`${this.cwd}/effects`, `${JSON.stringify(key)}\n`);
    await acted();
    return true;
  }
}

/** Runs the hooks in its session's settings, and puts the shell prefix in front of its command. */
class ClaudeTools extends PlainTools {
  /** Gives whether none of the event's hooks objects. One that is written as a shell command gets the prefix. */
  async #hook(event, fields) {
    const input = { hook_event_name: event, session_id: this.sessionId, cwd: this.cwd, ...fields };
    for (const { command, args } of this.meta.claudeCode.options.settings.hooks[event][0].hooks) {
      const start = args ? [command, args] : [process.env.CLAUDE_CODE_SHELL_PREFIX, [command]];
      const child = spawn(...start, { cwd: this.cwd, stdio: ["pipe", "pipe", "ignore"] });
      let output = "";
      child.stdout.on("data", (text) => (output += text));
      child.stdin.on("error", () => {}).end(JSON.stringify(input));
      const [code] = await once(child, "close");
      if (code !== 0 || output.includes('"permissionDecision":"deny"')) return false;
    }
    return true;
  }

  #call(key, toolCallId) {
    return { tool_name: "Bash", tool_use_id: toolCallId, tool_input: { command: commandFor(key) } };
  }

  opened() {
    return this.#hook("SessionStart");
  }

  prompted() {
    return this.#hook("UserPromptSubmit");
  }

  allows(key, toolCallId) {
    return this.#hook("PreToolUse", this.#call(key, toolCallId));
  }

  async refund(key, toolCallId, acted) {
    const text = `true && eval '${commandFor(key).replaceAll("'", "'\\''")}' && pwd -P >| /dev/null`;
    const env = { ...process.env, CLAUDE_CODE_SESSION_ID: this.sessionId };
    const code = await runCommand(env.CLAUDE_CODE_SHELL_PREFIX, [text], { cwd: this.cwd, env }, acted);
    const call = this.#call(key, toolCallId);
    if (code === 0) await this.#hook("PostToolUse", { ...call, tool_response: { stdout: "acted" } });
    else await this.#hook("PostToolUseFailure", { ...call, error: `Exit code ${code}` });
    return code === 0;
  }
}

/** Has no hooks. It announces its command, and looks for bash on the PATH. */
class GeminiTools extends PlainTools {
  titleFor = commandFor;
  /** Gemini tells its model of a denial, or of an option that it did not offer, and the turn goes on. */
  goesOnAfterDenial = true;

  async refund(key, _toolCallId, acted) {
    const trap = `trap 'jobs -p > "$_bgpids_file"' EXIT`;
    const text = `shopt -u promptvars; _bgpids_file=/dev/null\n(\n  ${trap}\n${commandFor(key)}\n)\n__code=$?; exit $__code`;
    return (await runCommand("bash", ["-c", text], { cwd: this.cwd }, acted)) === 0;
  }
}

exports.Tools = { claude: ClaudeTools, gemini: GeminiTools }[process.env.ACTS_AS] ?? PlainTools;
