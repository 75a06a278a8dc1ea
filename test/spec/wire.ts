// Validates an exchange against the SDK's JSON Schema and ours.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { Ajv2020 } from "ajv/dist/2020.js";

const require = createRequire(import.meta.url);
const ajv = new Ajv2020({ strict: false, validateFormats: false });
const SCHEMAS = {
  ours: require("../../spec/schema.json"),
  1: require("@agentclientprotocol/sdk/schema/v1/schema.json"),
  2: require("@agentclientprotocol/sdk/schema/v2/schema.json"),
};
for (const [name, { $defs }] of Object.entries(SCHEMAS)) ajv.addSchema({ $defs }, `schema-${name}`);

/** Which of our definitions a message's own part, or its `_meta`, must fit. */
const OURS = {
  "_acp-retry/accepted params": "AcceptedParams",
  "_acp-retry/status params": "StatusParams",
  "_acp-retry/status result": "StatusResult",
  "_acp-retry/action params": "ActionParams",
  "_acp-retry/action result": "ActionAnswer",
  "_acp-retry/action_result params": "ActionResultParams",
  "_acp-retry/witness params": "WitnessParams",
  "_acp-retry/witness result": "WitnessAnswer",
  "_acp-retry/model_retry params": "ModelRetryParams",
  "initialize params": "ClientCapability",
  "initialize result": "AgentCapability",
  "session/new params": "NewSessionMeta",
  "session/prompt params": "PromptMeta",
  "session/prompt result": "EndMeta",
  "session/cancel params": "CancelMeta",
  "session/load params": "ReopenMeta",
  "session/load result": "ReopenedMeta",
  "session/resume params": "ReopenMeta",
  "session/resume result": "ReopenedMeta",
};

/** Gives the names of our definitions that were used. */
export function validate(version, exchange) {
  const used = new Set();
  const check = (schema, name, value) => {
    if (schema === "ours") used.add(name);
    assert.ok(
      ajv.validate(`schema-${schema}#/$defs/${name}`, value),
      `${name}: ${ajv.errorsText()} in ${JSON.stringify(value)}`,
    );
  };
  const methods = new Map();
  for (const { fromClient, message } of exchange) {
    const part = "method" in message ? "params" : "result";
    if (part === "params") methods.set(`${fromClient} ${message.id}`, message.method);
    const method = message.method ?? methods.get(`${!fromClient} ${message.id}`);
    const error = message.error ?? message.params?.update?.error;
    if (error) check(version, "Error", error);
    if (error) check("ours", "ErrorData", error.data["acp-retry"]);
    if (message.error) continue;
    const value = message[part];
    if (method.startsWith("_")) {
      check("ours", OURS[`${method} ${part}`], value);
      continue;
    }
    const isOfPart = (name) => name.endsWith("Response") === (part === "result");
    const [name] = Object.entries(SCHEMAS[version].$defs).find(
      ([each, def]) => def["x-method"] === method && isOfPart(each),
    );
    check(version, name, value);
    const ours = (value.clientCapabilities ?? value.agentCapabilities ?? value.capabilities ?? value)._meta?.[
      "acp-retry"
    ];
    if (ours) check("ours", OURS[`${method} ${part}`], ours);
  }
  return used;
}

export const DEFINITIONS = new Set(Object.keys(SCHEMAS.ours.$defs));
