// An extension for pi. It can cut after each round of tool results, by entries that pi keeps in the session.

import { spawn } from "node:child_process";
import { EventEmitter, on } from "node:events";

import { VERSION } from "@earendil-works/pi-coding-agent";

import { Bridge, NAME, SUMMARY_TIMEOUT_MS } from "./bridge.js";
import settings from "./settings.js";

const STATUS_EVERY_MS = 30_000;

function open([program, ...words]) {
  const [child, pieces] = [spawn(program, words), new EventEmitter()];
  const held = { child, pieces: on(pieces, "piece") };
  child.stdout.setEncoding("utf8").on("data", (out) => pieces.emit("piece", { out }));
  child.stderr.setEncoding("utf8").on("data", (err) => pieces.emit("piece", { err }));
  child.on("error", (error) => pieces.emit("piece", { err: error.message }));
  child.on("close", () => pieces.emit("piece", { hasEnded: true }));
  child.stdin.on("error", () => undefined);
  // It must never keep pi from exiting. It ends by itself when its input closes.
  for (const handle of [child, child.stdin, child.stdout, child.stderr]) handle.unref?.();
  return held;
}

function hostOf(ctx) {
  return {
    open: async (argv) => open(argv),
    send: async ({ child }, text) => void child.stdin.write(text),
    read: async ({ pieces }) => (await pieces.next()).value[0],
    close: async ({ child }) => void child.kill("SIGKILL"),
    after: (ms, call) => {
      const timer = setTimeout(call, ms);
      return () => clearTimeout(timer);
    },
    tell: (text) => (ctx.hasUI ? ctx.ui.notify(`${NAME}: ${text}`, "info") : console.error(`${NAME}: ${text}`)),
  };
}

function plain({ sourceEntry, message }) {
  const { role, content, summary, toolCallId, isError, stopReason } = message;
  const parts = Array.isArray(content) ? content.map((part) => (part.type === "image" ? { type: "image" } : part)) : content;
  const written = sourceEntry.details?.plugIn;
  return { id: sourceEntry.id, role, content: parts, summary, written, toolCallId, isError, stopReason };
}

// In an edit, a number stands for the part that the message has in that place.
function withParts(entry, shown) {
  if (!entry.replacement) return entry;
  const { content } = shown.find(({ sourceEntry }) => sourceEntry.id === entry.targetId).message;
  const parts = entry.replacement.content.map((part) => (typeof part === "number" ? content[part] : part));
  return { ...entry, replacement: { content: parts } };
}

export default function (pi) {
  const bridge = new Bridge(settings.server);
  const steps = [];
  let statusTimer;

  async function summarise(ctx, llmMessages, { prompt, followsLastRequest }) {
    const sent = followsLastRequest ? llmMessages.slice(0, llmMessages.findLastIndex((one) => one.role === "assistant")) : [];
    const messages = [...sent, { role: "user", content: [{ type: "text", text: prompt }], timestamp: Date.now() }];
    const signal = AbortSignal.any([AbortSignal.timeout(SUMMARY_TIMEOUT_MS), ctx.signal].filter(Boolean));
    const reasoning = ctx.thinkingLevel === "off" ? undefined : ctx.thinkingLevel;
    const options = followsLastRequest ? { reasoning, sessionId: ctx.sessionManager.getSessionId() } : { cacheRetention: "none" };
    const reply = await ctx.modelRegistry.streamSimple(ctx.model, { messages }, { ...options, signal }).result();
    pi.appendUsage({ kind: "plug_in_summary", provider: reply.provider, model: reply.model, usage: reply.usage });
    return reply.stopReason === "stop" ? reply.content.map((part) => part.text ?? "").join("") : "";
  }

  async function showStatus(ctx) {
    const path = ctx.sessionManager.getSessionFile();
    if (path) ctx.ui.setStatus(NAME, await bridge.status(hostOf(ctx), path));
  }

  pi.on("session_start", (_, ctx) => {
    void bridge.start(hostOf(ctx));
    if (!ctx.hasUI) return;
    const show = () => showStatus(ctx).catch(() => undefined);
    clearInterval(statusTimer);
    statusTimer = setInterval(show, STATUS_EVERY_MS).unref();
    void show();
  });

  pi.on("session_tree", () => void steps.splice(0));

  pi.on("session_shutdown", () => {
    clearInterval(statusTimer);
    bridge.child?.child.stdin.end();
    bridge.forget();
  });

  pi.on("agent_settled", (_, ctx) => {
    if (ctx.hasUI) showStatus(ctx).catch(() => undefined);
  });

  pi.on("turn_end", async ({ message, toolResults, outcome, context, entries }, ctx) => {
    if (bridge.isOff || outcome !== "completed") return;
    try {
      const { input, cacheRead, cacheWrite, cacheWrite1h, output } = message.usage;
      const at_s = message.timestamp / 1000;
      steps.push({ at_s, input, read: cacheRead, write: cacheWrite, write_1h: cacheWrite1h ?? 0, output });
      const shown = context.contextEntries
        .flatMap(({ sourceEntry, messages }) => messages.map((message) => ({ sourceEntry, message })))
        .filter(({ message }) => message.role !== "system");
      const event = {
        version: VERSION,
        conversation: ctx.sessionManager.getSessionId(),
        model: message.responseModel ?? message.model,
        window_tokens: ctx.model.contextWindow,
        // Another extension's entries are not in the session yet, so no edit can name them.
        chance: toolResults.length && !entries.length ? "free" : null,
      };
      const ask = (question) => summarise(ctx, context.llmMessages, question);
      const answer = await bridge.report(hostOf(ctx), { ...event, rows: shown.map(plain), steps }, ask);
      if (answer?.report) hostOf(ctx).tell(answer.report);
      if (answer?.edits) return { entries: answer.edits.map((entry) => withParts(entry, shown)) };
    } catch (error) {
      await bridge.stepAside(hostOf(ctx), error);
    }
  });
}
