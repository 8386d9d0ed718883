// What is selected and shown. Panels ask for changes here, and draw the view that results.
import { Lineage } from "./lineage.js";
import { Snapshot } from "./snapshot.js";

const CACHED_PARTS = 12;
// A graph with fewer boxes than this says too little, so its largest scopes open.
const FEWEST_BOXES = 7;

/** The element of `list` after `current`, or before it, going round at the ends. */
export function neighbour(list, current, direction, place = (each) => each) {
  if (current === undefined) return list.at(direction > 0 ? 0 : -1);
  if (direction > 0) return list.find((each) => place(each) > current) ?? list[0];
  return list.findLast((each) => place(each) < current) ?? list.at(-1);
}

export class Store {
  #fetch;
  #parts = new Map();
  #listener;
  #turn = 0;
  #unfolded = new Set();
  #mustReveal = false;

  /** `fetch(name)` promises one of the parts that parts.py names. */
  constructor(overview, fetch, listener) {
    this.overview = overview;
    this.lineage = new Lineage(overview.lineage);
    this.lastStep = overview.last;
    this.#fetch = fetch;
    this.#listener = listener;
    this.open = new Set();
    // `anchor` is the op as it was picked; each step shows what that op is there.
    this.state = {
      step: overview.opening,
      base: null,
      tab: "graph",
      diffAs: "text",
      anchor: null,
      line: null,
      sheet: null,
      query: "",
      reveals: 0,
    };
  }

  part(name, wrap = (value) => value) {
    const part = this.#parts.get(name) ?? this.#fetch(name).then(wrap);
    this.#parts.delete(name);
    this.#parts.set(name, part);
    if (this.#parts.size > CACHED_PARTS) this.#parts.delete(this.#parts.keys().next().value);
    part.catch(() => this.#parts.delete(name));
    return part;
  }

  snapshot(step, overview = this.overview, prefix = "") {
    return this.part(`${prefix}snapshot/${overview.steps[step].snapshot}`, (data) => new Snapshot(data));
  }

  async update(changes = {}) {
    const turn = ++this.#turn;
    const state = Object.assign(this.state, "step" in changes && { line: null }, changes);
    if (state.base >= state.step) state.base = null;
    this.#mustReveal ||=
      ["anchor", "step", "tab", "diffAs", "base"].some((key) => key in changes) && !("sheet" in changes);
    this.#listener.waiting(state);
    let view;
    try {
      view = await this.#load({ ...state });
    } catch (problem) {
      view = { ...state, problem: problem.message };
    }
    if (turn !== this.#turn) return;
    if (!view.problem) this.#openTheWay(view);
    this.view = view;
    this.#listener.ready(view);
  }

  select(op, step = this.state.step) {
    return this.update({ anchor: op === undefined ? null : { step, op }, line: null });
  }

  /** Selects an op and brings it into sight. */
  goTo(step, op, changes = {}) {
    const tab = ["graph", "ir", "diff"].includes(this.state.tab) ? this.state.tab : "graph";
    return this.update({
      step,
      tab,
      anchor: op === undefined ? null : { step, op },
      line: null,
      reveals: this.state.reveals + 1,
      ...changes,
    });
  }

  /** Goes to the first op at that step that passes the test. */
  async goToFirst(step, test, changes) {
    const snapshot = await this.snapshot(step).catch(() => null);
    return this.goTo(step, snapshot?.principal(snapshot.where(test)), changes);
  }

  toggle(scope) {
    if (!this.open.delete(scope.key)) this.open.add(scope.key);
    return this.update();
  }

  async #load(view) {
    const { anchor, step, tab } = view;
    const at = async (index) => {
      const snapshot = await this.snapshot(index);
      const relatives = anchor ? this.lineage.follow(anchor.step, anchor.op, index) : [];
      return { step: index, snapshot, relatives, op: snapshot.principal(relatives) };
    };
    view.now = await at(step);
    if (tab === "diff") view.before = await at(view.base ?? Math.max(0, step - 1));
    if (tab === "repairs") {
      const overview = await this.part("stock/overview");
      view.stock = {
        overview,
        relatives: [],
        snapshot: await this.snapshot(overview.steps.length - 1, overview, "stock/"),
      };
      view.last = await at(this.lastStep);
    }
    const isElsewhere = anchor && (view.now.op === undefined || anchor.step === view.before?.step);
    view.subject = isElsewhere ? await at(anchor.step) : view.now;
    view.hits = view.now.snapshot.search(view.query);
    return view;
  }

  #openTheWay(view) {
    const { now, before } = view;
    const isFirst = !this.#unfolded.size;
    const shown =
      isFirst && now.op === undefined
        ? [{ ...now, op: now.snapshot.trouble[0] }]
        : this.#mustReveal
          ? [before, now]
          : [];
    this.#mustReveal = false;
    for (const side of shown) {
      const item = side?.snapshot.itemOf(side.op);
      if (!item) continue;
      for (const key of side.snapshot.wayTo(side.op)) this.open.add(key);
      view.sheet = this.state.sheet = item.sheet.key;
    }
    const sheet = now.snapshot.sheet(view.sheet);
    if (!this.#unfolded.has(sheet.key)) this.#unfold(sheet);
    this.#unfolded.add(sheet.key);
  }

  #unfold(sheet) {
    const visible = (item) =>
      item === sheet || this.open.has(item.key) ? item.children.flatMap(visible) : [item];
    for (;;) {
      const boxes = visible(sheet).filter((item) => item.size);
      const largest = boxes
        .filter((item) => item.children && !item.part)
        .sort((one, other) => other.size - one.size)[0];
      if (!largest || boxes.length >= FEWEST_BOXES) return;
      this.open.add(largest.key);
    }
  }
}
