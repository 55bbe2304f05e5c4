// A mod for Claude Code. It can cut when the user's turn ends, and in place of the client's own compaction.

import { Bridge, NAME, SUMMARY_TIMEOUT_MS } from "./bridge.js";
import settings from "./settings.js";

const MAIN = "main";
const SEND_CHARS = 500_000;
const SUMMARY_TOKENS = 16_000;
const SAVED_FILE = /^[\\/][0-9a-f]{16}[\\/]([0-9a-f]{16}|removed)\.txt$/;

const bridge = new Bridge(settings.server);
// For each agent whose turn has begun: its model, and the requests that Python has yet to hear of.
const agents = new Map();
let isInteractive = false;
// The cut that is under way between two turns: Python's coming `answer`, and once the client compacts, `done`.
let cut;

function hostOf($) {
  return {
    open: async (argv) => (await $.process.open({ argv })).token,
    send: async (token, text) => {
      for (const [piece] of text.matchAll(new RegExp(`[^]{1,${SEND_CHARS}}`, "gu"))) {
        await $.process.send({ token, text: piece });
      }
    },
    read: async (token) => {
      const piece = await $.process.read({ token });
      return piece.exit ? { hasEnded: true } : { [piece.stream === "stdout" ? "out" : "err"]: piece.text };
    },
    close: (token) => $.process.close({ token }),
    after: (ms, call) => {
      const timer = $.clock.after(ms, call);
      return () => timer.cancel();
    },
    tell: (text) => $.ui.log(text),
  };
}

function plain({ role, text, toolUses, toolResults }) {
  return {
    role,
    text,
    toolUses: toolUses.map(({ tool_use_id, tool, input }) => ({ tool_use_id, tool, input })),
    toolResults: (toolResults ?? []).map(({ tool_use_id, text, isError, result }) => {
      const hasImage = [result].flat().some((part) => ["image", "pdf", "parts"].includes(part?.type));
      return { tool_use_id, text, isError, hasImage };
    }),
  };
}

// By call, the result's text and all that the client sends with it, such as reminders and what the user typed meanwhile.
async function sentWithResults($, agentId) {
  const texts = {};
  for (const { content } of await $.session.messages({ as: "api", ...(agentId && { agentId }) })) {
    let id;
    for (const block of content) {
      id = block.tool_use_id ?? id;
      const parts = block.type === "tool_result" ? [block.content ?? []].flat() : [block];
      if (id) texts[id] = [...(texts[id] ?? []), ...parts.map((part) => part.text ?? part).filter((part) => typeof part === "string")];
    }
  }
  return texts;
}

async function summarise(complete, agentId, model, { prompt, followsLastRequest }) {
  const timeoutMs = SUMMARY_TIMEOUT_MS;
  const request = followsLastRequest ? { from: agentId ? { agentId } : {} } : { model, maxTokens: SUMMARY_TOKENS };
  const reply = await complete({ ...request, prompt, timeoutMs });
  return reply.isAnswered ? reply.text : "";
}

// Resolves to Python's answer; to nothing if anything failed.
async function consult($, agentId, messages, chance, complete) {
  try {
    const { model, steps } = agents.get(agentId ?? MAIN);
    const id = await $.session.id();
    const rows = (messages ?? (await $.session.messages({ id }))).map(plain);
    const event = {
      version: (await $.session.version()).version,
      conversation: agentId ? `${id}/${agentId}` : id,
      model: model ?? (await $.session.model()),
      window_tokens: (await $.session.usage()).context.window,
    };
    const ask = (question) => summarise(complete, agentId, event.model, question);
    const answer = await bridge.report(hostOf($), { ...event, rows, steps, chance }, ask, () => sentWithResults($, agentId));
    return answer && { ...answer, rows: JSON.stringify(rows) };
  } catch (error) {
    await bridge.stepAside(hostOf($), error);
  }
}

// Has the client compact, and resolves to a way to call the model from inside that compaction.
// A summary is written there, since only then does the client hold back the user's next prompt.
function startCompaction($, own) {
  return (own.started ??= new Promise((resolve, reject) => {
    own.enter = resolve;
    own.done = $.session.compact();
    own.done.then(reject, reject);
  }));
}

function edited(messages, { edits }) {
  return edits.map((edit) => (typeof edit === "number" ? messages[edit] : edit));
}

export function register(on) {
  on("session.start", ($, e, next) => {
    isInteractive = e.isInteractive;
    if (isInteractive) void bridge.start(hostOf($));
    return next(e);
  });

  on("turn.start", ($, e, next) => {
    const key = e.agentId ?? MAIN;
    agents.set(key, { steps: [], ...agents.get(key), isRunning: true });
    return next(e);
  });

  on("turn.step", async function* ($, e, next) {
    const at_s = Date.now() / 1000;
    const result = yield* next(e);
    const [agent, usage] = [agents.get(e.agentId ?? MAIN), result.usage];
    if (agent && usage) {
      agent.model = usage.model;
      agent.steps.push({
        at_s,
        input: usage.input_tokens,
        read: usage.cache_read_input_tokens,
        write: usage.cache_creation_input_tokens,
        write_1h: usage.ephemeral_1h_input_tokens ?? 0,
        output: usage.output_tokens,
      });
    }
    return result;
  });

  on("turn.complete", async ($, e, next) => {
    const result = await next(e);
    if (e.agentId) agents.delete(e.agentId);
    if (e.agentId || !agents.has(MAIN)) return result;
    agents.get(MAIN).isRunning = false;
    // A user who has interrupted the turn is about to type, and wants no wait and no summary call.
    if (!isInteractive || bridge.isOff || e.reason !== "answer") return result;
    const own = (cut = {});
    own.answer = consult($, undefined, undefined, "free", async (request) => (await startCompaction($, own))(request));
    const answer = await own.answer;
    try {
      if (answer?.edits) await startCompaction($, own);
      const isLeft = (await own.done)?.skip !== undefined;
      if (answer?.report && !isLeft) $.ui.log(answer.report);
    } catch {
      // The next turn has begun. Python sees that nothing was cut, and decides afresh when that one ends.
    } finally {
      if (cut === own) cut = undefined;
    }
    return result;
  });

  on("session.compact", { trigger: "plugin" }, async ($, e, next) => {
    const own = cut;
    if (!own?.enter) return next(e);
    own.enter((request) => $.model.complete(request, { signal: next.signal }));
    const answer = await own.answer;
    const isCurrent = answer?.edits && JSON.stringify(e.messages.map(plain)) === answer.rows;
    return isCurrent ? { messages: edited(e.messages, answer) } : { skip: `${NAME} left the history as it is` };
  }).catch(($, e, next) => (cut?.enter ? { skip: `${NAME} stepped aside` } : next(e)));

  on("session.compact", { trigger: "auto" }, async ($, e, next) => {
    // Between turns this is the client's compaction while idle, which is left to it.
    if (bridge.isOff || !agents.get(e.agentId ?? MAIN)?.isRunning) return next(e);
    const complete = (request) => $.model.complete(request, { signal: next.signal });
    const answer = await consult($, e.agentId, e.messages, "instead of a compaction", complete);
    if (answer?.report) $.ui.log(answer.report);
    if (!answer?.edits) return next(e);
    const messages = edited(e.messages, answer);
    return answer.isEnough ? { messages } : next({ ...e, messages });
  });

  // The agent may read back what was cut without a question to the user. A rule that denies it still holds.
  on("tool.check", { tool: "Read" }, async ($, e, next) => {
    const [verdict, path] = [await next(e), String(e.input?.file_path)];
    const isSaved = path.startsWith(settings.savedIn) && SAVED_FILE.test(path.slice(settings.savedIn.length));
    return isSaved && verdict.decision === "ask" ? { decision: "allow" } : verdict;
  });
}
