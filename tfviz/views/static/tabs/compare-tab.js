// Two lowerings side by side: their verdicts, their first difference, their ops, and their graphs or text.

import { button, html, link, show } from "../core/dom.js";
import { checkResult, verdict } from "../frame/header.js";
import { sideBySide, stepChooser, switcher } from "./side-by-side.js";
import { atMost, number, opName, prose } from "../core/words.js";

const COLUMNS = {
  first: "First",
  second: "Second",
  left_in_first: "Left in first",
  left_in_second: "Left in second",
};

/** Selects an op of that type at the end of one side: one that is left or wrong, if there is any. */
async function goToType(store, isFirst, name) {
  const { before, now, comparison } = store.view;
  const step = comparison.views.end[Number(!isFirst)];
  const snapshot = await store.snapshot(step, { overview: (isFirst ? before : now).overview });
  const ops = snapshot.where((op) => op.name === name);
  const op = ops.find((each) => snapshot.trouble.includes(each)) ?? ops[0];
  const selection = op === undefined ? {} : isFirst ? { otherOp: op } : { anchor: { step, op } };
  // It is one change, so that Back leads to where the user was.
  return store.update({
    otherStep: null,
    compareAs: "graph",
    anchor: null,
    line: null,
    reveals: store.state.reveals + 1,
    ...selection,
  });
}

function outcome(store, title, side) {
  const { overview, isOther = false } = side;
  const place = isOther ? "first" : "second";
  const wrong = overview.findings
    .filter(({ cause }) => cause === "wrong-values")
    .map(({ op, count }) => [op, `≠ ${number(count)} wrong`, "wrong"]);
  const left = Object.entries(overview.leftover).map(([op, count]) => [
    op,
    `▲ ${number(count)} left`,
    "left",
  ]);
  const entry = ([op, text, style]) =>
    link([opName(op), html("span", { class: style }, ` ${text}`)], () => goToType(store, isOther, op));
  return html(
    "div",
    { class: "outcome" },
    html(
      "div",
      { class: "verdict" },
      html("strong", { class: "side-title" }, `${isOther ? "First" : "Second"}${title && `: ${title}`}`),
      verdict(overview),
      checkResult(overview.check),
    ),
    html(
      "div",
      { class: "became" },
      html("span", { class: "quiet" }, "At the end:"),
      atMost(6, [...left, ...wrong], entry),
      !left.length && !wrong.length && html("span", { class: "quiet" }, "no op is left"),
    ),
    html(
      "label",
      {},
      "Step",
      stepChooser(store, `Step of the ${place}`, side, (step) => side.goToStep(step)),
    ),
  );
}

function opTable(store, { comparison }) {
  const cell = (row, key) =>
    html(
      "td",
      { class: `amount ${!row[key] ? "quiet" : key.startsWith("left") ? "left" : ""}` },
      row[key] ? link(number(row[key]), () => goToType(store, key.endsWith("first"), row.op)) : "0",
    );
  const keys = Object.keys(COLUMNS);
  const head = html(
    "tr",
    {},
    html("th", {}, "Op, at the end"),
    keys.map((key) => html("th", { class: "amount" }, COLUMNS[key])),
  );
  const rows = comparison.rows.map((row) =>
    html(
      "tr",
      {},
      html("td", {}, opName(row.op)),
      keys.map((key) => cell(row, key)),
    ),
  );
  return html(
    "div",
    { class: "tab scrolls" },
    html("table", { class: "ops" }, html("thead", {}, head), html("tbody", {}, rows)),
  );
}

/** Buttons for the two places that matter most. Neither is pressed for another choice of steps. */
function places(store, { comparison: { views }, before, now }) {
  const place = (title, [otherStep, step], changes) =>
    button(title, () => store.update(changes ?? { otherStep, step }), {
      "aria-pressed": otherStep === before.step && step === now.step,
      "data-focus": title,
    });
  return html(
    "span",
    { class: "joined" },
    views.parting && place("First difference", views.parting),
    place("At the end", views.end, { otherStep: null }),
  );
}

export function compareTab(store, signal) {
  const sides = sideBySide(store, signal);
  const [bar, heads, story] = ["bar", "heads", "notice became"].map((name) => html("div", { class: name }));
  const isStock = store.overview.other === "Repairs";
  const fired = store.overview.steps.map(
    ({ kind, name, rewrites }, step) =>
      kind === "repair" &&
      link(`${name} ×${number(rewrites)}`, () => store.update({ step, base: null, tab: "diff" }), {
        title: "Show its diff",
      }),
  );
  let table;
  return {
    element: html("div", { class: "tab compare-tab" }, bar, story, heads, sides.element),
    render(view, isOpening) {
      const { comparison, before, now, compareAs } = view;
      show(
        heads,
        [before, now].map((side, index) => outcome(store, comparison.titles[index], side)),
      );
      show(
        story,
        html("span", {}, prose(comparison.parting)),
        isStock && (fired.some(Boolean) ? fired : "No repair was needed."),
      );
      const controls = sides.render(
        view,
        compareAs,
        isOpening,
        compareAs === "ops" ? (table ??= opTable(store, view)) : undefined,
      );
      show(
        bar,
        switcher(store, view, "compareAs", { graph: "Graphs", text: "Text", ops: "Ops" }),
        places(store, view),
        controls,
      );
    },
  };
}
