// The far end of `callApart`: apart-main.mjs MODULE EXPORT JSON. It prints the result as JSON.
const [module, name, json] = process.argv.slice(2);

// Input ends when the caller has died. Pid 0 is the process group that it made for this call.
process.stdin.on("end", () => process.kill(0, "SIGKILL")).resume();
try {
  console.log(JSON.stringify(await (await import(module))[name](JSON.parse(json))));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
process.stdin.destroy();
