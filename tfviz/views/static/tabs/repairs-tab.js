// The end of the lowering without repairs and with them, side by side.
import { html, link, show } from "../core/dom.js";
import { graphPair } from "../graph/graph-pair.js";
import { troubleMarks, zoomButtons } from "./graph-tab.js";
import { checkResult, verdict } from "../frame/header.js";
import { atMost, number, opName } from "../core/words.js";

function outcome(title, overview) {
  const wrong = overview.findings
    .filter(({ cause }) => cause === "wrong-values")
    .map(({ op, count }) => [op, `≠ ${number(count)} wrong`, "wrong"]);
  const left = Object.entries(overview.leftover).map(([op, count]) => [
    op,
    `▲ ${number(count)} left`,
    "left",
  ]);
  const entry = ([op, text, style]) =>
    html("span", {}, opName(op), html("span", { class: style }, ` ${text}`));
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
      atMost(6, [...left, ...wrong], entry),
      !left.length && !wrong.length && html("span", { class: "quiet" }, "No op is left."),
    ),
  );
}

export function repairsTab(store, signal) {
  const graphs = graphPair(store, signal);
  const heads = html("div", { class: "heads" });
  const fired = store.overview.steps.map(
    ({ kind, name, rewrites }, step) =>
      kind === "repair" &&
      link(`${name} ×${number(rewrites)}`, () => store.update({ step, base: null, tab: "diff" }), {
        title: "Show its diff",
      }),
  );
  const bar = html(
    "div",
    { class: "bar" },
    html("span", { class: "remark became" }, fired.some(Boolean) ? fired : "No repair was needed."),
    zoomButtons(...graphs.canvases),
  );
  let anchor;
  return {
    element: html("div", { class: "tab repairs-tab" }, bar, heads, graphs.element),
    render(view) {
      const { stock, last } = view;
      show(heads, outcome("Without repairs", stock.overview), outcome("With repairs", store.overview));
      // The two runs share no ops, only source nodes.
      const twin = (from, op, to) => {
        const origin = from.ops[op]?.origins?.[0];
        return to.principal(to.where((each) => origin && each.origins?.includes(origin)).reverse());
      };
      const op = twin(last.snapshot, last.op, stock.snapshot);
      for (const key of view.anchor === anchor ? [] : stock.snapshot.wayTo(op)) store.open.add(key);
      anchor = view.anchor;
      const focus = stock.snapshot.trouble[0];
      const select = (each) => store.select(each, store.lastStep);
      graphs.show(
        [
          {
            ...stock,
            op,
            focus,
            marks: troubleMarks(stock.snapshot),
            onSelect: (each) => select(twin(stock.snapshot, each, last.snapshot)),
          },
          {
            ...last,
            focus: twin(stock.snapshot, focus, last.snapshot),
            marks: troubleMarks(last.snapshot),
            onSelect: select,
          },
        ],
        view,
      );
    },
  };
}
