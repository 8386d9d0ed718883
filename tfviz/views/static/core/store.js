// What is selected and shown. Panels ask for changes here, and draw the view that results.
import { Lineage } from "./lineage.js";
import { Snapshot } from "./snapshot.js";

export const MODULE_TABS = ["graph", "diff", "ir"];
const CACHED_PARTS = 12;
// A graph with fewer boxes than this says too little, so its largest scopes open.
const FEWEST_BOXES = 7;
// Blocks start open in a function of up to this many ops.
const MOST_OPS_IN_OPEN_BLOCKS = 150;

const isBlock = (item) => Boolean(item.children?.some((child) => child.kind === "block"));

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
    /** For each function that was entered, the key of the call that led there. */
    this.entered = new Map();
    // `anchor` is the op as it was picked; each step shows what that op is there. `otherOp` is one that
    // was picked in a second lowering. `sheetBefore` is the left side's, where there are two.
    this.state = {
      step: overview.opening,
      base: null,
      tab: overview.other === "Compare" ? "compare" : "graph",
      diffAs: "text",
      compareAs: "graph",
      compareAt: "end",
      colour: overview.hasErrors && overview.check.outcome === "mismatch" ? "error" : "dialect",
      anchor: null,
      otherOp: null,
      line: null,
      sheet: null,
      sheetBefore: null,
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
    const cleared = ["anchor", "tab", "compareAt"].some((key) => key in changes) && { otherOp: null };
    const state = Object.assign(this.state, "step" in changes && { line: null }, cleared, changes);
    if (state.base >= state.step) state.base = null;
    this.#mustReveal ||=
      ["anchor", "step", "tab", "diffAs", "base", "compareAs", "compareAt"].some((key) => key in changes) &&
      !("sheet" in changes);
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
    const stays =
      this.state.tab === "compare" ? step === this.view.now?.step : MODULE_TABS.includes(this.state.tab);
    const tab = stays ? this.state.tab : "graph";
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

  /** Shows a function or a region, on each side that has it. `call` is the box that leads there. */
  enter(key, call) {
    const has = (side) => side?.snapshot.sheets.some((sheet) => sheet.key === key);
    const { now, before } = this.view;
    if (call) this.entered.set(key, call);
    return this.update({
      sheet: has(now) ? key : this.state.sheet,
      sheetBefore: has(before) ? key : this.state.sheetBefore,
    });
  }

  toggle(scope) {
    if (!this.open.delete(scope.key)) this.open.add(scope.key);
    return this.update();
  }

  /** Each side has `select(op)` and `goTo(op, changes)`. With two, `pair` links their ops. */
  async #load(view) {
    const { anchor, step, tab, query } = view;
    const at = async (index, shownStep = index) => {
      const snapshot = await this.snapshot(index);
      const relatives = anchor ? this.lineage.follow(anchor.step, anchor.op, index) : [];
      return {
        step: index,
        snapshot,
        relatives,
        op: snapshot.principal(relatives),
        hits: snapshot.search(query),
        overview: this.overview,
        lineage: this.lineage,
        select: (op) => this.select(op, index),
        goTo: (op, changes) => this.goTo(index, op, { step: shownStep, ...changes }),
      };
    };
    if (tab === "compare") return this.#loadComparison(view, at);
    const base = view.base ?? Math.max(0, step - 1);
    [view.now, view.before] = await Promise.all([at(step), tab === "diff" ? at(base, step) : undefined]);
    if (view.before) view.pair = { lineage: this.lineage, from: base, to: step };
    const isElsewhere = anchor && (view.now.op === undefined || anchor.step === view.before?.step);
    view.subject = isElsewhere ? await at(anchor.step, step) : view.now;
    return view;
  }

  async #loadComparison(view, at) {
    const withLineage = (overview) => ({ overview, lineage: new Lineage(overview.lineage) });
    const [comparison, other] = await Promise.all([
      this.part("comparison"),
      this.part("other/overview", withLineage),
    ]);
    const shown = comparison.views[view.compareAt] ?? comparison.views.end;
    const [step, ownStep] = shown.steps;
    const [now, snapshot] = await Promise.all([at(ownStep), this.snapshot(step, other.overview, "other/")]);
    // The two modules are linked as if they were steps 0 and 1 of one lowering.
    const links = [
      { step: 0, names: snapshot.ops },
      { step: 1, names: now.snapshot.ops, ...shown.link },
    ];
    const lineage = (shown.lineage ??= new Lineage({ links }));
    const twins = now.op === undefined ? [] : lineage.follow(1, now.op, 0);
    const goTo = (op, changes) => {
      const twin = op === undefined ? op : now.snapshot.principal(lineage.follow(0, op, 1));
      const anchor = twin === undefined ? null : { step: ownStep, op: twin };
      return this.update({ anchor, otherOp: op ?? null, line: null, ...changes });
    };
    view.now = now;
    view.before = {
      ...other,
      isOther: true,
      step,
      snapshot,
      relatives: view.otherOp === null ? twins : [view.otherOp],
      op: view.otherOp ?? snapshot.principal(twins),
      hits: snapshot.search(view.query),
      select: goTo,
      goTo: (op, changes) => goTo(op, { reveals: this.state.reveals + 1, ...changes }),
    };
    view.subject = view.otherOp === null ? now : view.before;
    return Object.assign(view, { comparison, pair: { lineage, from: 0, to: 1 } });
  }

  #openTheWay(view) {
    const { now, before } = view;
    const isFirst = !this.#unfolded.size;
    const sides = { sheetBefore: before, sheet: now };
    if (isFirst && now.op === undefined) sides.sheet = { ...now, op: now.snapshot.trouble[0] };
    for (const [name, side] of isFirst || this.#mustReveal ? Object.entries(sides) : []) {
      const item = side?.snapshot.itemOf(side.op);
      if (!item) continue;
      for (const key of side.snapshot.wayTo(side.op)) this.open.add(key);
      // An address that names a function is taken at its word.
      if (!isFirst || view[name] === null) view[name] = this.state[name] = item.sheet.key;
    }
    this.#mustReveal = false;
    for (const sheet of [now.snapshot.sheet(view.sheet), before?.snapshot.sheet(view.sheetBefore)]) {
      const key = sheet && `${sheet.key} ${sheet.children.some(isBlock)}`;
      if (sheet && !this.#unfolded.has(key)) this.#unfold(sheet);
      if (sheet) this.#unfolded.add(key);
    }
  }

  #unfold(sheet) {
    if (sheet.size <= MOST_OPS_IN_OPEN_BLOCKS && sheet.children.some(isBlock))
      for (const item of sheet.children.filter(isBlock)) this.open.add(item.key);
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
