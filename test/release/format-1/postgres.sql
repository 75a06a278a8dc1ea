CREATE SCHEMA acp_retry;
CREATE SCHEMA acp_retry_ledger;
CREATE TABLE acp_retry.acp_retry (
    kind text NOT NULL,
    format integer NOT NULL,
    id text NOT NULL
);
CREATE TABLE acp_retry.agents (
    mark text NOT NULL,
    body text NOT NULL
);
CREATE TABLE acp_retry.answers (
    "position" bigint NOT NULL,
    answer text NOT NULL
);
CREATE TABLE acp_retry.arrivals (
    number bigint NOT NULL,
    conversation text NOT NULL COLLATE pg_catalog."C",
    submission text NOT NULL
);
ALTER TABLE acp_retry.arrivals ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME acp_retry.arrivals_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE acp_retry.contents (
    "position" bigint NOT NULL,
    blocks text NOT NULL
);
CREATE TABLE acp_retry.conversations (
    id text NOT NULL COLLATE pg_catalog."C",
    head bigint,
    due_at double precision,
    parked_by bigint,
    owner bigint,
    epoch bigint DEFAULT 0 NOT NULL,
    body text
);
CREATE TABLE acp_retry.keys (
    key text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL
);
CREATE SEQUENCE acp_retry.positions
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE acp_retry.prompts (
    "position" bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    conversation text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    rank smallint,
    pruned boolean NOT NULL,
    updated_at double precision NOT NULL,
    body text NOT NULL
);
CREATE TABLE acp_retry.receipts (
    writer uuid NOT NULL,
    number bigint NOT NULL,
    at timestamp with time zone NOT NULL
);
CREATE TABLE acp_retry.runs (
    id bigint NOT NULL,
    body text NOT NULL,
    renewed_at timestamp with time zone NOT NULL,
    lease_ms integer NOT NULL
);
ALTER TABLE acp_retry.runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME acp_retry.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE acp_retry.settings (
    name text NOT NULL,
    value text
);
CREATE TABLE acp_retry.timeline (
    "position" bigint NOT NULL,
    number bigint NOT NULL,
    event text NOT NULL
);
ALTER TABLE acp_retry.timeline ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME acp_retry.timeline_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE acp_retry_ledger.acp_retry (
    kind text NOT NULL,
    format integer NOT NULL,
    id text NOT NULL
);
CREATE TABLE acp_retry_ledger.answers (
    log text NOT NULL COLLATE pg_catalog."C",
    number integer NOT NULL,
    answer text NOT NULL
);
CREATE TABLE acp_retry_ledger.entries (
    id text NOT NULL COLLATE pg_catalog."C",
    session text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    owner text,
    ended_at double precision,
    body text NOT NULL
);
CREATE TABLE acp_retry_ledger.lines (
    log text NOT NULL COLLATE pg_catalog."C",
    number integer NOT NULL,
    line text NOT NULL
);
CREATE TABLE acp_retry_ledger.owners (
    id text NOT NULL,
    body text NOT NULL
);
CREATE TABLE acp_retry_ledger.receipts (
    writer uuid NOT NULL,
    number bigint NOT NULL,
    at timestamp with time zone NOT NULL
);
CREATE TABLE acp_retry_ledger.sessions (
    id text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL
);
INSERT INTO acp_retry.acp_retry VALUES ('outbox', 1, 'f5fa735e547b7ca5696290cf3e4adc33');
INSERT INTO acp_retry.answers VALUES (2, '"Done: completed ✓"');
INSERT INTO acp_retry.contents VALUES (2, '[{"type":"text","text":"completed"}]');
INSERT INTO acp_retry.contents VALUES (3, '[{"type":"text","text":"rejected"}]');
INSERT INTO acp_retry.contents VALUES (4, '[{"type":"text","text":"held"}]');
INSERT INTO acp_retry.contents VALUES (5, '[{"type":"text","text":"blocked"}]');
INSERT INTO acp_retry.contents VALUES (6, '[{"type":"text","text":"cancelled"}]');
INSERT INTO acp_retry.conversations VALUES ('7-D_-kxFFHaxIohWBibbc3JIRJ29amuFLHXVtIxE7Cs', NULL, NULL, NULL, NULL, 1, '{"conversation":{"id":"k:pruned","name":null,"folder":{"path":"/","pinned":false},"session":{"id":"session-1","cwd":"/","settings":{"config":{}},"finished":true},"sessionKey":"7f8a9ff5-45ba-4a2c-84e0-f18c4a245b95","openTurn":null,"obstacle":null,"parkedBy":null},"head":null}');
INSERT INTO acp_retry.conversations VALUES ('XyZ4HxDZDEcV2pvjTZG4DFxqr9qCIRiYgF4g7uoBJuA', NULL, NULL, NULL, NULL, 1, '{"conversation":{"id":"k:rejected","name":null,"folder":{"path":"/","pinned":false},"session":{"id":"session-3","cwd":"/","settings":{"config":{}},"finished":false},"sessionKey":"a1f89037-1cd3-4f38-a08d-d2f08f492897","openTurn":null,"obstacle":null,"parkedBy":null},"head":null}');
INSERT INTO acp_retry.conversations VALUES ('jNkDIW7HNJu8CXz38psIsHqaL0263iTdchj0gE8Vl2U', NULL, NULL, NULL, NULL, 1, '{"conversation":{"id":"c:ada","name":"ada","folder":{"path":"/","pinned":false},"session":{"id":"session-2","cwd":"/","settings":{"config":{}},"finished":true},"sessionKey":"fd39c734-a762-4df3-af84-82ccb53c2dab","openTurn":null,"obstacle":null,"parkedBy":null},"head":null}');
INSERT INTO acp_retry.conversations VALUES ('vit-HWbWXP18d4jMBTkFnfARiDCF-JEifJbPx-46F3U', 4, 0, 1, NULL, 1, '{"conversation":{"id":"c:bob","name":"bob","folder":{"path":"/","pinned":false},"session":{"id":"session-4","cwd":"/","settings":{"config":{}},"finished":false},"sessionKey":"8ed1d687-0d04-4168-98ab-53b2183a5a02","openTurn":{"agent":null,"since":1798202282508,"ref":{"ledger":"919738f5a8efb4f71fecf7709e684555","sessionId":"session-4","key":"2105f805-a98c-4612-8f4b-478cd69f7bf7","attempt":1}},"obstacle":null,"parkedBy":1},"head":{"key":"held","position":4,"held":true,"dueAt":0}}');
INSERT INTO acp_retry.keys VALUES ('XvIL6vXTWz0S-iXU2N8kdGjd09bXmEEMe7AznRb6TH0', 'd26db7b8f9325bafcfe531a1b34e480a9d0596c7552c4eb7a7799d43cad9b0d7');
INSERT INTO acp_retry.keys VALUES ('DMf78MZxAHxHmF41-LKaNYP3E1V80yTroU16c-LYE50', 'bf8c208d21877454bf74393d5e168a1eaf62da73af2a5e3ece6bc2e9c4e6d54a');
INSERT INTO acp_retry.keys VALUES ('TYHmhBjxS3e_caI5n_3XeZ74SdvyNm1SbHVWoZcSYvM', '6c7f1d16baa0fb6222e55d9e8957678ab6ce6a3b41337c1c014b4489d7bf2aa1');
INSERT INTO acp_retry.keys VALUES ('57KPazQsuf5P4XH28CJ1wd5TSfc0Yqhwm04GeaMyq5k', 'ed0d2b6ab313def8b94766c66a0b681f0824868e9a0aef3050a9e4a7e01948f4');
INSERT INTO acp_retry.keys VALUES ('xVaTfKvIc9vmH1ugwVe8FChcflqd3pt9UVPQeLjkJ1w', 'dd6030b539f663497ea14cddec35a6cbdef1a12cbbfb0d9378c2f74cade99d35');
INSERT INTO acp_retry.keys VALUES ('8y6RZPG0_PhZRtL01G98wseyKAfEIlpQRw2oMu62DrA', '7e68fce6758dbe22bec81e87ba2a4d7dcee20876812756add2923c0e9fdd2894');
INSERT INTO acp_retry.prompts VALUES (1, 'XvIL6vXTWz0S-iXU2N8kdGjd09bXmEEMe7AznRb6TH0', '7-D_-kxFFHaxIohWBibbc3JIRJ29amuFLHXVtIxE7Cs', 'completed', NULL, true, 1798202281191, '{"key":"pruned","position":1,"conversationId":"k:pruned","fingerprint":"d26db7b8f9325bafcfe531a1b34e480a9d0596c7552c4eb7a7799d43cad9b0d7","state":"completed","attempts":[{"sessionId":"session-1","startedAt":1798202281142,"key":"8f14e8aa-8936-425a-be17-fd8c820b06e0","protocol":1,"ledger":"919738f5a8efb4f71fecf7709e684555","preface":null,"evidence":"acknowledged","finished":true,"answered":true,"noticed":true,"cancelSent":false,"spoiled":null}],"forgiven":0,"continuing":false,"unguarded":0,"advice":null,"trouble":null,"stopReason":"end_turn","denied":0,"cancelRequested":false,"dueAt":0,"pruned":true,"updatedAt":1798202281191}');
INSERT INTO acp_retry.prompts VALUES (2, 'DMf78MZxAHxHmF41-LKaNYP3E1V80yTroU16c-LYE50', 'jNkDIW7HNJu8CXz38psIsHqaL0263iTdchj0gE8Vl2U', 'completed', NULL, false, 1798202282405, '{"key":"completed","position":2,"conversationId":"c:ada","fingerprint":"bf8c208d21877454bf74393d5e168a1eaf62da73af2a5e3ece6bc2e9c4e6d54a","state":"completed","attempts":[{"sessionId":"session-2","startedAt":1798202282342,"key":"a33081a4-1e23-4c8a-80c5-e943893ebb47","protocol":1,"ledger":"919738f5a8efb4f71fecf7709e684555","preface":null,"evidence":"acknowledged","finished":true,"answered":true,"noticed":true,"cancelSent":false,"spoiled":null}],"forgiven":0,"continuing":false,"unguarded":0,"advice":null,"trouble":null,"stopReason":"end_turn","denied":0,"cancelRequested":false,"dueAt":0,"pruned":false,"updatedAt":1798202282405}');
INSERT INTO acp_retry.prompts VALUES (3, 'TYHmhBjxS3e_caI5n_3XeZ74SdvyNm1SbHVWoZcSYvM', 'XyZ4HxDZDEcV2pvjTZG4DFxqr9qCIRiYgF4g7uoBJuA', 'rejected', NULL, false, 1798202282470, '{"key":"rejected","position":3,"conversationId":"k:rejected","fingerprint":"6c7f1d16baa0fb6222e55d9e8957678ab6ce6a3b41337c1c014b4489d7bf2aa1","state":"rejected","attempts":[{"sessionId":"session-3","startedAt":1798202282444,"key":"b7ca4f3f-b202-4852-9950-cd920b9ec1ab","protocol":1,"ledger":"919738f5a8efb4f71fecf7709e684555","preface":null,"evidence":"agent-rejected","finished":false,"answered":true,"noticed":true,"cancelSent":false,"spoiled":null}],"forgiven":0,"continuing":false,"unguarded":0,"advice":null,"trouble":{"cause":"agent-error","detail":"the agent answered the prompt with an error (403 Not for you)"},"stopReason":null,"denied":0,"cancelRequested":false,"dueAt":0,"pruned":false,"updatedAt":1798202282470}');
INSERT INTO acp_retry.prompts VALUES (4, '57KPazQsuf5P4XH28CJ1wd5TSfc0Yqhwm04GeaMyq5k', 'vit-HWbWXP18d4jMBTkFnfARiDCF-JEifJbPx-46F3U', 'interrupted', 0, false, 1798202282572, '{"key":"held","position":4,"conversationId":"c:bob","fingerprint":"ed0d2b6ab313def8b94766c66a0b681f0824868e9a0aef3050a9e4a7e01948f4","state":"interrupted","attempts":[{"sessionId":"session-4","startedAt":1798202282508,"key":"2105f805-a98c-4612-8f4b-478cd69f7bf7","protocol":1,"ledger":"919738f5a8efb4f71fecf7709e684555","preface":null,"evidence":"acknowledged","finished":false,"answered":true,"noticed":true,"cancelSent":false,"spoiled":null}],"forgiven":0,"continuing":false,"unguarded":0,"advice":null,"trouble":{"cause":"agent-error","detail":"the agent answered the prompt with an error (-32603 Internal error)"},"stopReason":null,"denied":0,"cancelRequested":false,"dueAt":0,"pruned":false,"updatedAt":1798202282572}');
INSERT INTO acp_retry.prompts VALUES (5, 'xVaTfKvIc9vmH1ugwVe8FChcflqd3pt9UVPQeLjkJ1w', 'vit-HWbWXP18d4jMBTkFnfARiDCF-JEifJbPx-46F3U', 'queued', 1, false, 1798202282577, '{"key":"blocked","position":5,"conversationId":"c:bob","fingerprint":"dd6030b539f663497ea14cddec35a6cbdef1a12cbbfb0d9378c2f74cade99d35","state":"queued","attempts":[],"forgiven":0,"continuing":false,"unguarded":0,"advice":null,"trouble":null,"stopReason":null,"denied":0,"cancelRequested":false,"dueAt":0,"pruned":false,"updatedAt":1798202282577}');
INSERT INTO acp_retry.prompts VALUES (6, '8y6RZPG0_PhZRtL01G98wseyKAfEIlpQRw2oMu62DrA', 'vit-HWbWXP18d4jMBTkFnfARiDCF-JEifJbPx-46F3U', 'cancelled', NULL, false, 1798202282608, '{"key":"cancelled","position":6,"conversationId":"c:bob","fingerprint":"7e68fce6758dbe22bec81e87ba2a4d7dcee20876812756add2923c0e9fdd2894","state":"cancelled","attempts":[],"forgiven":0,"continuing":false,"unguarded":0,"advice":null,"trouble":null,"stopReason":null,"denied":0,"cancelRequested":true,"dueAt":0,"pruned":false,"updatedAt":1798202282608}');
INSERT INTO acp_retry.settings VALUES ('refuted', NULL);
INSERT INTO acp_retry.settings VALUES ('halt', NULL);
INSERT INTO acp_retry.settings VALUES ('target', '(a stream)');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (2, 8, '{"type":"stored","at":1798202282310}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (2, 9, '{"type":"attempt","number":1,"sessionId":"session-2","at":1798202282346}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (2, 10, '{"type":"evidence","reason":"activity-seen","at":1798202282373}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (2, 11, '{"type":"action","id":"call-1","kind":"execute","title":"run completed","status":"granted","signature":"632488aaa8fad180e85b9065cf0776840b05b6d6662128ffa761b2dfa76b6337","at":1798202282382}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (2, 12, '{"type":"action","id":"call-1","kind":"execute","title":"run completed","status":"completed","at":1798202282394}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (2, 13, '{"type":"evidence","reason":"acknowledged","at":1798202282405}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (2, 14, '{"type":"state","state":"completed","at":1798202282405}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (3, 15, '{"type":"stored","at":1798202282414}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (3, 16, '{"type":"attempt","number":1,"sessionId":"session-3","at":1798202282447}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (3, 17, '{"type":"evidence","reason":"agent-rejected","at":1798202282470}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (3, 18, '{"type":"trouble","cause":"agent-error","detail":"the agent answered the prompt with an error (403 Not for you)","at":1798202282470}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (3, 19, '{"type":"state","state":"rejected","at":1798202282470}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (4, 20, '{"type":"stored","at":1798202282479}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (4, 21, '{"type":"attempt","number":1,"sessionId":"session-4","at":1798202282511}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (4, 22, '{"type":"evidence","reason":"activity-seen","at":1798202282537}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (4, 23, '{"type":"action","id":"call-1","kind":"execute","title":"run held","status":"granted","signature":"ab462400b3ae1f5d681c46d4d8b97f2255ce9b04c6dfee92e608c904de651e51","at":1798202282544}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (4, 24, '{"type":"evidence","reason":"acknowledged","at":1798202282563}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (4, 25, '{"type":"trouble","cause":"agent-error","detail":"the agent answered the prompt with an error (-32603 Internal error)","at":1798202282563}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (4, 26, '{"type":"state","state":"interrupted","at":1798202282572}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (5, 27, '{"type":"stored","at":1798202282577}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (6, 28, '{"type":"stored","at":1798202282591}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (6, 29, '{"type":"cancel-requested","at":1798202282608}');
INSERT INTO acp_retry.timeline OVERRIDING SYSTEM VALUE VALUES (6, 30, '{"type":"state","state":"cancelled","at":1798202282608}');
INSERT INTO acp_retry_ledger.acp_retry VALUES ('ledger', 1, '919738f5a8efb4f71fecf7709e684555');
INSERT INTO acp_retry_ledger.entries VALUES ('ThZjzRXDLh6XCfpMBwdF0XUrsL3xtumqSIZIABs_ZAo', 'Qez2sxGlK90EPyFyU9OvxEHiNgtydBm0sIliUoV1lhQ', 'completed', NULL, 1798202281186, '{"state":"completed","attempt":1,"recording":{"log":"a60e41fe-04cc-44f2-bac3-18099c594bf6","owner":"88b0e6b3-efe5-4584-8d79-df7a5b68b62d","fingerprint":"d7bb80eb2ea57d42e1bc5dd997abf0b3aff89b3b27ebfee713f13a1db33b91d2","since":1798202281152,"whole":true},"cancelRequested":false,"loss":null}');
INSERT INTO acp_retry_ledger.entries VALUES ('L-vNy0kaOsSUShmiMdoFh6NKk8rdLg-FurYABHfFvM4', 'NkKcF2-B6WQqORz8JzNqJUB-9clXbgzgqd_xmcafodo', 'completed', NULL, 1798202282399, '{"state":"completed","attempt":1,"recording":{"log":"62b99fb3-ce94-4074-9f6d-55a099921927","owner":"88b0e6b3-efe5-4584-8d79-df7a5b68b62d","fingerprint":"6f9e7b16178497fb5cb3735ba6193baeb5136eaf19cd1c56f323385a4b97a038","since":1798202282355,"whole":true},"cancelRequested":false,"loss":null}');
INSERT INTO acp_retry_ledger.entries VALUES ('mbofBVE6QaxWOkcTYnJcVrMmACHPDpBFUbtlVAdLRwk', 'vCmOAPpkkydaeQKiljjibyYti839vUBOkgs-HyUusg0', 'absent', NULL, NULL, '{"state":"absent","attempt":1,"recording":null,"cancelRequested":false,"loss":null}');
INSERT INTO acp_retry_ledger.entries VALUES ('1WjCOyJhfStqL6ZgC0OVdH282Kov1rMttyabhjkTnjQ', '27RyaH3EemjNxZ1QxHQyDSPC_OmHElEhu8bmmz7-cbc', 'interrupted', NULL, 1798202282556, '{"state":"interrupted","attempt":1,"recording":{"log":"65c93fd8-2b13-4762-8459-98555bfa8be9","owner":"88b0e6b3-efe5-4584-8d79-df7a5b68b62d","fingerprint":"07885aaf0cc8628989e32b03628d8b2862c5278606efcada3a25f6cc139611c6","since":1798202282516,"whole":true},"cancelRequested":false,"loss":null}');
INSERT INTO acp_retry_ledger.lines VALUES ('a60e41fe-04cc-44f2-bac3-18099c594bf6', 0, '{"ask":{"jsonrpc":"2.0","method":"session/request_permission","params":{"sessionId":"session-1","toolCall":{"toolCallId":"call-1","kind":"execute","title":"run pruned"},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}}}');
INSERT INTO acp_retry_ledger.lines VALUES ('a60e41fe-04cc-44f2-bac3-18099c594bf6', 1, '{"notify":{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"session-1","update":{"sessionUpdate":"tool_call_update","toolCallId":"call-1","kind":"execute","title":"run pruned","status":"completed"}}}}');
INSERT INTO acp_retry_ledger.lines VALUES ('a60e41fe-04cc-44f2-bac3-18099c594bf6', 2, '{"notify":{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"session-1","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Done: pruned ✓"}}}}}');
INSERT INTO acp_retry_ledger.lines VALUES ('a60e41fe-04cc-44f2-bac3-18099c594bf6', 3, '{"reply":{"result":{"stopReason":"end_turn"}}}');
INSERT INTO acp_retry_ledger.lines VALUES ('62b99fb3-ce94-4074-9f6d-55a099921927', 0, '{"ask":{"jsonrpc":"2.0","method":"session/request_permission","params":{"sessionId":"session-2","toolCall":{"toolCallId":"call-1","kind":"execute","title":"run completed"},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}}}');
INSERT INTO acp_retry_ledger.lines VALUES ('62b99fb3-ce94-4074-9f6d-55a099921927', 1, '{"notify":{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"session-2","update":{"sessionUpdate":"tool_call_update","toolCallId":"call-1","kind":"execute","title":"run completed","status":"completed"}}}}');
INSERT INTO acp_retry_ledger.lines VALUES ('62b99fb3-ce94-4074-9f6d-55a099921927', 2, '{"notify":{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"session-2","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Done: completed ✓"}}}}}');
INSERT INTO acp_retry_ledger.lines VALUES ('62b99fb3-ce94-4074-9f6d-55a099921927', 3, '{"reply":{"result":{"stopReason":"end_turn"}}}');
INSERT INTO acp_retry_ledger.lines VALUES ('65c93fd8-2b13-4762-8459-98555bfa8be9', 0, '{"ask":{"jsonrpc":"2.0","method":"session/request_permission","params":{"sessionId":"session-4","toolCall":{"toolCallId":"call-1","kind":"execute","title":"run held"},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}}}');
INSERT INTO acp_retry_ledger.lines VALUES ('65c93fd8-2b13-4762-8459-98555bfa8be9', 1, '{"reply":{"error":{"code":-32603,"message":"Internal error","data":{"acp-retry":{"verdict":"incorporated","reason":"acknowledged","cause":"agent-error","transient":true}}}}}');
INSERT INTO acp_retry_ledger.sessions VALUES ('RORQRGw8pU_-EDREbqq0MkrvmmuFbxY9SIyPf1izje4', '{"fingerprint":"df7e940f72aa93cbcb6d70cc35124b0767c7a0e353043c7c24b660ea9be7b952","result":{"sessionId":"session-1"}}');
INSERT INTO acp_retry_ledger.sessions VALUES ('w81CsO7Vnic1P2L8j7q7kN9XU2_N31u3mbS60VmnEmg', '{"fingerprint":"df7e940f72aa93cbcb6d70cc35124b0767c7a0e353043c7c24b660ea9be7b952","result":{"sessionId":"session-2"}}');
INSERT INTO acp_retry_ledger.sessions VALUES ('gJLUg5rtYv_fxcpLhyIfu4IJTTMWVyqT2-K7WU7CejA', '{"fingerprint":"df7e940f72aa93cbcb6d70cc35124b0767c7a0e353043c7c24b660ea9be7b952","result":{"sessionId":"session-3"}}');
INSERT INTO acp_retry_ledger.sessions VALUES ('rU1H_U3hWcJc-g3vSj7wtVXsqeEYj1Hu8sOHq3uuWyQ', '{"fingerprint":"df7e940f72aa93cbcb6d70cc35124b0767c7a0e353043c7c24b660ea9be7b952","result":{"sessionId":"session-4"}}');
SELECT pg_catalog.setval('acp_retry.arrivals_number_seq', 1, false);
SELECT pg_catalog.setval('acp_retry.positions', 6, true);
SELECT pg_catalog.setval('acp_retry.runs_id_seq', 1, true);
SELECT pg_catalog.setval('acp_retry.timeline_number_seq', 30, true);
ALTER TABLE ONLY acp_retry.acp_retry
    ADD CONSTRAINT acp_retry_pkey PRIMARY KEY (kind);
ALTER TABLE ONLY acp_retry.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (mark);
ALTER TABLE ONLY acp_retry.answers
    ADD CONSTRAINT answers_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY acp_retry.arrivals
    ADD CONSTRAINT arrivals_pkey PRIMARY KEY (number);
ALTER TABLE ONLY acp_retry.contents
    ADD CONSTRAINT contents_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY acp_retry.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY acp_retry.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (key);
ALTER TABLE ONLY acp_retry.prompts
    ADD CONSTRAINT prompts_key_key UNIQUE (key);
ALTER TABLE ONLY acp_retry.prompts
    ADD CONSTRAINT prompts_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY acp_retry.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (writer);
ALTER TABLE ONLY acp_retry.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY acp_retry.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (name);
ALTER TABLE ONLY acp_retry.timeline
    ADD CONSTRAINT timeline_pkey PRIMARY KEY ("position", number);
ALTER TABLE ONLY acp_retry_ledger.acp_retry
    ADD CONSTRAINT acp_retry_pkey PRIMARY KEY (kind);
ALTER TABLE ONLY acp_retry_ledger.answers
    ADD CONSTRAINT answers_pkey PRIMARY KEY (log, number);
ALTER TABLE ONLY acp_retry_ledger.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY acp_retry_ledger.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (log, number);
ALTER TABLE ONLY acp_retry_ledger.owners
    ADD CONSTRAINT owners_pkey PRIMARY KEY (id);
ALTER TABLE ONLY acp_retry_ledger.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (writer);
ALTER TABLE ONLY acp_retry_ledger.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
CREATE INDEX arrivals_conversation_idx ON acp_retry.arrivals USING btree (conversation);
CREATE INDEX conversations_head_idx ON acp_retry.conversations USING btree (head) WHERE (head IS NOT NULL);
CREATE INDEX conversations_owner_idx ON acp_retry.conversations USING btree (owner) WHERE (owner IS NOT NULL);
CREATE INDEX prompts_conversation_rank_position_idx ON acp_retry.prompts USING btree (conversation, rank, "position");
CREATE INDEX prompts_position_idx ON acp_retry.prompts USING btree ("position") WHERE ((rank IS NULL) AND (NOT pruned));
CREATE INDEX prompts_state_position_idx ON acp_retry.prompts USING btree (state, "position");
CREATE INDEX entries_ended_at_idx ON acp_retry_ledger.entries USING btree (ended_at) WHERE (ended_at IS NOT NULL);
CREATE INDEX entries_owner_idx ON acp_retry_ledger.entries USING btree (owner) WHERE (owner IS NOT NULL);
CREATE INDEX entries_session_idx ON acp_retry_ledger.entries USING btree (session);
