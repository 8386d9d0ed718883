// Two lowerings side by side: their verdicts, where they part, their ops, and their graphs or text.

import { html, link, show } from "../core/dom.js";
import { checkResult, verdict } from "../frame/header.js";
import { sideBySide, switcher } from "./side-by-side.js";
import { atMost, number, opName, prose } from "../core/words.js";

const COLUMNS = {
  first: "First",
  second: "Second",
  left_in_first: "Left in first",
  left_in_second: "Left in second",
};

function goToType(side, name) {
  const op = side.snapshot.principal(
    side.snapshot.where((each) => each.name === name && (each.isLeft || each.isWrong)),
  );
  const any = op ?? side.snapshot.where((each) => each.name === name)[0];
  return side.goTo(any, { compareAs: "graph" });
}

function outcome(title, side) {
  const { overview, step } = side;
  const wrong = overview.findings
    .filter(({ cause }) => cause === "wrong-values")
    .map(({ op, count }) => [op, `≠ ${number(count)} wrong`, "wrong"]);
  const left = Object.entries(overview.leftover).map(([op, count]) => [
    op,
    `▲ ${number(count)} left`,
    "left",
  ]);
  const entry = ([op, text, style]) =>
    link([opName(op), html("span", { class: style }, ` ${text}`)], () => goToType(side, op));
  return html(
    "div",
    { class: "outcome" },
    html(
      "div",
      { class: "verdict" },
      html("strong", {}, title),
      verdict(overview),
      checkResult(overview.check),
    ),
    html(
      "div",
      { class: "became" },
      html("span", { class: "quiet" }, `Step ${step}, ${overview.steps[step].name}.`),
      atMost(6, [...left, ...wrong], entry),
      !left.length && !wrong.length && html("span", { class: "quiet" }, "No op is left."),
    ),
  );
}

function opTable(store, { comparison }) {
  async function open(isFirst, name) {
    await store.update({ compareAt: "end" });
    goToType(isFirst ? store.view.before : store.view.now, name);
  }

  const cell = (row, key) =>
    html(
      "td",
      { class: `amount ${!row[key] ? "quiet" : key.startsWith("left") ? "left" : ""}` },
      row[key] ? link(number(row[key]), () => open(key.endsWith("first"), row.op)) : "0",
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
  const title = ({ overview: { source, target, isRepaired } }) =>
    isStock ? "With repairs" : `${source} → ${target}${isRepaired ? ", repaired" : ""}`;
  let table;
  return {
    element: html("div", { class: "tab compare-tab" }, bar, story, heads, sides.element),
    render(view, isOpening) {
      const { comparison, before, now, compareAs } = view;
      show(heads, outcome(isStock ? "Without repairs" : title(before), before), outcome(title(now), now));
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
        comparison.views.parting &&
          switcher(store, view, "compareAt", { parting: "Where they part", end: "At the end" }),
        controls,
      );
    },
  };
}
