// Carries messages between a client and the Python process that makes every decision.

export const NAME = "compaction-workbench";
const ANSWER_TIMEOUT_MS = 15_000;
export const SUMMARY_TIMEOUT_MS = 300_000;
const MOST_FAILURES = 3;

// Each call is given a `host`: { open(argv), send(child, text), read(child), close(child), after(ms, call), tell(text) }.
// `read` resolves to the next { out }, { err } or { hasEnded } of the child.
export class Bridge {
  constructor(settings) {
    const { python, ...rest } = settings;
    // -P keeps the folder that the client runs in off Python's path.
    this.argv = [python, "-P", "-m", "simulator.plugging.serving", JSON.stringify(rest)];
    this.failures = 0;
    this.told = new Set();
    this.queue = Promise.resolve();
    this.forget();
  }

  get isOff() {
    return this.failures >= MOST_FAILURES;
  }

  // Starts Python early, so that no request waits for it.
  start(host) {
    return this.inTurn(host, async () => {
      this.child ??= await host.open(this.argv);
    });
  }

  // Reports a conversation's rows, and resolves to Python's answer, or to nothing if anything failed.
  // `steps` is emptied once Python has taken it in.
  report(host, { rows, steps, ...event }, summarise, lookUp) {
    return this.inTurn(host, async () => {
      const texts = rows.map((row) => JSON.stringify(row));
      const send = () => {
        let kept = 0;
        while (kept < texts.length && texts[kept] === this.texts[kept]) kept += 1;
        return this.exchange(host, { type: "event", ...event, kept, rows: rows.slice(kept), steps });
      };
      const count = steps.length;
      let answer = await send().catch(async (error) => {
        // A process that was killed while it waited is replaced at once, so that no chance to cut is lost.
        if (!error.wasKilled) throw error;
        await this.stop(host);
        const second = await send();
        this.tellOnce(host, "its Python process had ended, and was started again.");
        return second;
      });
      while (answer.summarise || answer.lookUp) {
        const reply = answer.lookUp ? lookUp() : summarise(answer.summarise).catch(() => "");
        answer = await this.exchange(host, await reply);
      }
      this.texts = texts;
      steps.splice(0, count);
      for (const notice of answer.notices ?? []) this.tellOnce(host, notice);
      return answer;
    });
  }

  status(host, path) {
    return this.inTurn(host, async () => (await this.exchange(host, { type: "status", transcript_path: path })).status);
  }

  async stop(host) {
    const { child } = this;
    this.forget();
    try {
      if (child !== undefined) await host.close(child);
    } catch {
      // It has ended already.
    }
  }

  async stepAside(host, error) {
    this.failures += error.isFinal ? MOST_FAILURES : 1;
    await this.stop(host);
    const plan = error.isFinal ? "is off" : `stepped aside, and will try again up to ${MOST_FAILURES - 1} times`;
    const problem = String(error.message ?? error).replace(`${NAME}: `, "");
    const isMissing = /ENOENT|No module named/.test(problem);
    const remedy = isMissing ? ". If its Python environment has moved, run `simulate plugin` again." : "";
    if (!this.hasFailed) host.tell(`${plan}: ${problem}${remedy}`);
    this.hasFailed = true;
  }

  tellOnce(host, text) {
    if (!this.told.has(text)) host.tell(text);
    this.told.add(text);
  }

  forget() {
    this.child = undefined;
    this.texts = [];
  }

  inTurn(host, work) {
    const attempt = () => (this.isOff ? undefined : work().catch((error) => this.stepAside(host, error)));
    this.queue = this.queue.then(attempt).catch(() => undefined);
    return this.queue;
  }

  async exchange(host, message) {
    let cancel;
    const timeout = new Promise((_, reject) => {
      cancel = host.after(ANSWER_TIMEOUT_MS, () => reject(new Error("Python did not answer in time")));
    });
    try {
      const answer = await Promise.race([this.talk(host, message), timeout]);
      if (answer.error) throw Object.assign(new Error(answer.error), { isFinal: answer.isFinal });
      return answer;
    } finally {
      cancel();
    }
  }

  async talk(host, message) {
    const child = (this.child ??= await host.open(this.argv));
    // A child that has ended says why on its other stream.
    await host.send(child, `${asJson(message)}\n`).catch(() => undefined);
    let [out, err] = ["", ""];
    while (!out.endsWith("\n")) {
      const piece = await host.read(child);
      if (piece.hasEnded) {
        throw Object.assign(new Error(err.trim().split("\n").at(-1) || "its Python process ended"), { wasKilled: !err });
      }
      out += piece.out ?? "";
      err += piece.err ?? "";
    }
    return JSON.parse(out);
  }
}

// A client that cuts output short can leave half of a character, which is no valid JSON.
function asJson(value) {
  return JSON.stringify(value, (_, part) => (typeof part === "string" ? part.toWellFormed() : part));
}
