// What one step did, or what lies between any two, as text or as graphs.
import { align } from "../text/align.js";
import { button, html, show } from "../core/dom.js";
import { graphPair } from "../graph/graph-pair.js";
import { sheetChooser, zoomButtons } from "./graph-tab.js";
import { neighbour } from "../core/store.js";
import { textDiff } from "../text/text-diff.js";
import { delta, stepper } from "../frame/steps.js";

export function diffTab(store, signal) {
  const text = textDiff(store, signal);
  const graphs = graphPair(store, signal);
  const zoom = zoomButtons(...graphs.canvases);
  const [bar, heads, body] = ["bar", "heads", "tab"].map((name) => html("div", { class: name }));
  const nothing = html("div", { class: "empty" });
  let compared = {};

  function compare({ before, now }) {
    if (compared.before !== before.snapshot || compared.now !== now.snapshot) {
      const comparison = store.lineage.compare(before.step, now.step);
      const rows = align(before.snapshot, now.snapshot, comparison, (op) =>
        store.lineage.follow(now.step, op, before.step),
      );
      compared = { before: before.snapshot, now: now.snapshot, rows, ...comparison };
    }
    return compared;
  }

  /** Each changed op with its place in the text diff. */
  function changes({ before, now, diffAs }) {
    const all = compared.rows.flatMap((row, place) => {
      const [side, line] = row.after === undefined ? [before, row.before] : [now, row.after];
      const op = side.snapshot.opOfLine(line);
      return row.kind !== "kept" && op?.line === line + 1 ? [{ place, step: side.step, op }] : [];
    });
    const boxes = all.filter(({ op }) => !op.isConstant && !op.isStructure);
    return diffAs === "graph" && boxes.length ? boxes : all;
  }

  function move(view, direction) {
    const { snapshot, op, step } = view.subject;
    const place =
      op === undefined
        ? undefined
        : compared.rows.findIndex(
            (row) => row[step === view.step ? "after" : "before"] === snapshot.ops[op].line - 1,
          );
    const next = neighbour(changes(view), place, direction, (change) => change.place);
    if (next) store.goTo(next.step, next.op.index, { step: view.step });
  }

  function chooser(label, chosen, isOffered, onChoose) {
    const options = store.overview.steps.map(
      ({ name }, step) =>
        isOffered(step) &&
        html("option", { value: step, selected: step === chosen ? "" : null }, `${step}  ${name}`),
    );
    return html(
      "label",
      {},
      label,
      html(
        "select",
        { "data-focus": label, onchange: ({ target }) => onChoose(Number(target.value)) },
        options,
      ),
    );
  }

  function showGraphs(view) {
    const { before, now } = view;
    const inBoth = ({ step, op }) =>
      store.lineage.follow(step, op.index, step === now.step ? before.step : now.step).length;
    const first = changes(view).find(inBoth) ?? changes(view)[0];
    const side = (at, marks) => {
      const focus = first && at.snapshot.principal(store.lineage.follow(first.step, first.op.index, at.step));
      const drawn = (ops) =>
        ops.filter((op) => !at.snapshot.ops[op].isConstant && !at.snapshot.ops[op].isImplied);
      const onSelect = (op) => store.select(op, at.step);
      return {
        ...at,
        focus,
        onSelect,
        marks: Object.fromEntries(Object.entries(marks).map(([mark, ops]) => [mark, drawn(ops)])),
      };
    };
    const { added, removed, changed, previous } = compared;
    graphs.show(
      [side(before, { removed, changed: changed.map((op) => previous[op]) }), side(now, { added, changed })],
      view,
    );
  }

  return {
    element: html("div", { class: "tab diff-tab" }, bar, heads, body),
    render(view, isOpening) {
      const { added, removed, changed } = compare(view);
      const isSame = !added.length && !removed.length && !changed.length;
      const content = isSame ? nothing : view.diffAs === "text" ? text.element : graphs.element;
      const isNewContent = body.firstChild !== content;
      if (isNewContent) show(body, content);
      show(
        heads,
        chooser(
          "From",
          view.before.step,
          (step) => step < Math.max(1, view.step),
          (base) => store.update({ base }),
        ),
        chooser(
          "To",
          view.step,
          () => true,
          (step) => store.update({ step }),
        ),
      );
      nothing.textContent = view.step
        ? "No op differs between these two steps."
        : "This is the first step. Choose a later one to see what it did.";
      if (content === text.element) text.render(view, compared.rows, isOpening || isNewContent);
      if (content === graphs.element) showGraphs(view);
      const mode = (name, diffAs) =>
        button(name, () => store.update({ diffAs }), {
          "aria-pressed": view.diffAs === diffAs,
          "data-focus": diffAs,
        });
      const { snapshot } = view.now;
      show(
        bar,
        html("span", { class: "joined" }, mode("Text", "text"), mode("Graphs", "graph")),
        content === graphs.element &&
          snapshot.sheets.length > 1 &&
          html(
            "span",
            { class: "chooser" },
            sheetChooser(store, snapshot, snapshot.sheet(store.state.sheet)),
          ),
        html(
          "span",
          { class: "remark" },
          delta({ added: added.length, removed: removed.length, changed: changed.length }, true),
        ),
        !isSame && stepper("change", "Change", (direction) => move(view, direction)),
        content === graphs.element && zoom,
      );
    },
  };
}
