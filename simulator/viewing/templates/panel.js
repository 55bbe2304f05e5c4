// One side's step: what it was billed, what it had lost, what was cut, and its context.

const SHOWN_AT_FIRST = 12;
const SHOWN_NEXT = 500;

// A block's text and images are laid out only once it is opened.
function blockLine(side, number, remark = "") {
  const [what, round, size, textNumber, media] = side.blocks[number];
  const text = data.texts[textNumber];
  const hasMedia = typeof media === "string";
  const about = `${round < 0 ? "" : ` of request ${round}`} · ${counted(size, "token")}${hasMedia ? " · with an image" : ""}`;
  const line = element("details", {}, element("summary", {}, isolated(what), about + remark, isolated(text.slice(0, 120), "start")));
  line.addEventListener("toggle", () => {
    if (line.children.length > 1) return;
    const images = hasMedia && Object.hasOwn(data.images, media) ? data.images[media] : [];
    if (text) line.append(element("pre", { tabIndex: 0 }, text));
    line.append(...images.map((src) => element("img", { src, alt: `An image in this ${what}` })));
    if (hasMedia ? !images.length : !text) {
      const note = hasMedia ? "It held an image or a document that this page cannot show." : "No text was recorded.";
      line.append(element("p", { className: "note" }, note));
    }
  });
  return line;
}

// A long list shows its newest entries, and the rest on request.
function list(className, title, items, line) {
  if (!items?.length) return "";
  const more = element("button", {});
  let hidden = items.length;
  const reveal = (most) => {
    const lines = items.slice(Math.max(hidden - most, 0), hidden).map(line);
    hidden -= lines.length;
    more.after(...lines);
    more.textContent = hidden > SHOWN_NEXT ? `Show ${SHOWN_NEXT} more of ${count(hidden)} earlier` : `Show ${hidden} earlier`;
    more.hidden = !hidden;
    return lines[0];
  };
  more.onclick = () => reveal(SHOWN_NEXT).querySelector("summary")?.focus();
  const part = element("div", { className }, element(sides.length > 1 ? "h4" : "h3", {}, title), more);
  reveal(SHOWN_AT_FIRST);
  return part;
}

function billLine(request) {
  const name = request.kind === "turn" ? `Request ${request.index}` : KINDS[request.kind][0];
  const figures = `${counted(request.prompt, "token")} sent, ${count(request.cached)} from the cache, ${count(request.output)} of output`;
  const notes = request.notes.map((note) => element("span", { className: "miss" }, sentence(note)));
  return element("li", { className: request.kind }, element("b", {}, `${name}: ${dollars(request.usd)}`), ` · ${figures}`, ...notes);
}

const sentence = (note) => `${/^(cache|overflow|the )/.test(note) ? note[0].toUpperCase() + note.slice(1) : note}.`;

// The needs that one refetch serves share its cost by their size. Its cache miss would have met the next request anyway.
function fetchingCost(side, step, refetchTokens) {
  const refetches = step.requests.filter((request) => request.kind === "refetch");
  if (side.isReal) return "If the agent looked it up again, that is one of the requests on this page.";
  if (!refetchTokens) return refetches.length ? "It has no refetch of its own." : "Nothing is billed for fetching it again.";
  const [usd, missUsd] = [costOf(refetches), sum(refetches, (request) => request.missUsd)];
  const share = refetchTokens / sum(step.frame.lost, (need) => need[4]);
  const cost = usd === null ? "" : `cost ${dollars((usd - missUsd) * share)}, and `;
  const miss = missUsd ? ` That leaves out ${dollars(missUsd)} for a cache miss, which was due anyway.` : "";
  return `Fetching it again ${cost}put ${counted(refetchTokens, "token")} back into the context, which later requests carry.${miss}`;
}

function lostNeed(side, step, [kind, removedBy, wanted, source, refetchTokens]) {
  return element(
    "div",
    {},
    element("p", {}, `The agent needed ${kind}, which `, isolated(removedBy), ` had removed. ${fetchingCost(side, step, refetchTokens)}`),
    wanted && element("pre", { className: "wanted", tabIndex: 0 }, wanted),
    blockLine(side, source, wanted ? " · where it had been" : " · needed whole"),
  );
}

function cutLine(side, [stage, before, after]) {
  const outcome = after === null ? "dropped" : `cut to ${count(side.blocks[after][2])}`;
  return blockLine(side, before, ` · ${outcome} by ${stage ?? "a rewind, the client or the provider"}`);
}

function panel(side, number, step) {
  const section = element("section", { className: `side-${number}` }, sides.length > 1 && element("h3", {}, side.name));
  if (!step) {
    section.append(element("p", {}, "Nothing was billed here."));
    return section;
  }
  const { frame } = step;
  const blocks = promptOf(frame).filter((block) => side.blocks[block][0] !== "correction");
  section.append(
    element("ul", { className: "bill" }, ...step.requests.map(billLine)),
    list("actions", "Just before it", step.actions, (action) => element("p", {}, sentence(action.text))),
    list("lost", "Lost needs", frame?.lost, (need) => lostNeed(side, step, need)),
    list("summaries", "Summary", frame?.summaries, (block) => Object.assign(blockLine(side, block), { open: true })),
    list("cut", `Cut from the context (${count(frame?.cut?.length ?? 0)})`, frame?.cut, (cut) => cutLine(side, cut)),
    list("context", `Context (${counted(blocks.length, "block")}, the newest last)`, blocks, (block) => blockLine(side, block)),
  );
  return section;
}
