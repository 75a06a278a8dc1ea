// An attempt as an A2A request.
import { SendMessageRequest } from "@a2a-js/sdk";
import type { ContentBlock } from "@agentclientprotocol/sdk";
import type { Block, TurnRef } from "../core/model.js";
import { EXTENSION_URI } from "./extension.js";

export function requestFor(
  ref: TurnRef,
  content: readonly Block[],
  returnImmediately: boolean,
): SendMessageRequest {
  const { key, sessionId, attempt, ledger, task } = ref;
  return SendMessageRequest.fromJSON({
    message: {
      role: "ROLE_USER",
      messageId: key,
      contextId: sessionId,
      taskId: task?.answers?.id,
      referenceTaskIds: task?.refers,
      parts: (content as readonly ContentBlock[]).map(partOf),
    },
    configuration: { returnImmediately },
    ...(ledger !== null && { metadata: { [EXTENSION_URI]: { attempt, ledgerId: ledger } } }),
  });
}

function partOf(block: ContentBlock): object {
  switch (block.type) {
    case "text":
      return { text: block.text };
    case "image":
    case "audio":
      return { raw: block.data, mediaType: block.mimeType };
    case "resource_link":
      return { url: block.uri, filename: block.name, mediaType: block.mimeType };
    case "resource": {
      const { resource } = block;
      const body = "text" in resource ? { text: resource.text } : { raw: resource.blob };
      return { ...body, filename: resource.uri, mediaType: resource.mimeType };
    }
  }
}
