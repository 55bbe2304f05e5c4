// The page's data as steps. A step is one turn of a conversation, with whatever else was billed just before it.

const KINDS = {
  turn: ["Request", "turn"],
  summary: ["Summary", "summary call"],
  refetch: ["Refetch", "refetch call"],
  keep_warm: ["Keep-warm", "keep-warm call"],
  side: ["Side call", "side call"],
};

const sides = data.sides.map((side) => {
  const steps = data.conversations.map(() => new Map());
  const requests = side.requests.map(
    ([conversation, index, kind, startS, prompt, cached, output, usd, isMiss, notes, added, missUsd], order) => {
      const request = { order, conversation, index, kind, startS, prompt, cached, output, usd, isMiss, notes, added, missUsd };
      if (!steps[conversation].has(index)) steps[conversation].set(index, { requests: [], actions: [] });
      const step = steps[conversation].get(index);
      step.requests.push(request);
      if (kind === "turn") step.turn = request;
      return request;
    },
  );
  for (const [conversation, index, isSummary, text] of side.actions) {
    steps[conversation].get(index)?.actions.push({ isSummary, text });
  }
  side.frames.forEach((frames, conversation) =>
    frames.forEach((frame, number) => {
      frame.previous = frames[number - 1];
      Object.assign(steps[conversation].get(frame.index) ?? {}, { frame });
    }),
  );
  return { name: side.name, isReal: side.is_real, usd: side.cost_usd, blocks: side.blocks, requests, steps };
});

const costOf = (requests) => (requests.some((one) => one.usd !== null) ? sum(requests, (one) => one.usd ?? 0) : null);

// What the chart marks, and what the keys `n` and `p` go to.
const hasSummary = (step) => step.actions.some((action) => action.isSummary) || step.frame?.summaries;
const MARKS = [
  { symbol: "▼", name: "compaction", isOn: hasSummary },
  { symbol: "▽", name: "cut without a summary", isOn: (step) => !hasSummary(step) && step.frame?.cut?.some(([stage]) => stage) },
  { symbol: "●", name: "cache miss", isOn: (step) => step.requests.some((request) => request.isMiss) },
  { symbol: "✕", name: "lost need", isOn: (step) => step.frame?.lost },
];

// The steps that any side has in a conversation, in order.
function indexesOf(conversation) {
  return [...new Set(sides.flatMap((side) => [...side.steps[conversation].keys()]))].sort((a, b) => a - b);
}

// The numbers of a prompt's blocks. A frame holds only what it adds to the one before.
function promptOf(frame) {
  const parts = [];
  for (let wanted = Infinity; frame && wanted; frame = frame.previous) {
    if (frame.kept < wanted) {
      parts.push(frame.added.slice(0, wanted - frame.kept));
      wanted = frame.kept;
    }
  }
  return parts.reverse().flat();
}
