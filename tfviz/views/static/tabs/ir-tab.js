// The text of the selected step. Each op's source node stands in for its location.
import { Rows, highlight, onPlainClick, tokens } from "../text/code.js";
import { button, classes, html } from "../core/dom.js";
import { count } from "../core/words.js";

export function irTab(store, signal) {
  let view;
  let shown = {};
  const rows = new Rows("IR text", () => draw(), signal);
  const size = html("span", { class: "quiet remark" });
  const origins = button(
    "Source nodes",
    () => {
      origins.ariaPressed = origins.ariaPressed !== "true";
      draw();
    },
    { "aria-pressed": true, title: "Show each op's source node before its text" },
  );

  function row(line) {
    const { snapshot, op: selected, relatives } = view.now;
    const op = snapshot.opOfLine(line);
    const starts = op?.line === line + 1;
    const isSelected = view.line === null ? starts && op.index === selected : line === view.line;
    const state = [
      isSelected && "selected",
      starts && relatives.includes(op.index) && "related",
      starts && op.isLeft && "left",
      starts && op.isWrong && "wrong",
    ];
    const origin = snapshot.originOfLine(line);
    return html(
      "div",
      { class: classes("row", ...state), onclick: onPlainClick(() => store.select(op?.index)) },
      html("span", { class: "number" }, `${line + 1}`),
      origins.ariaPressed === "true" &&
        shown.hasNames &&
        html(
          "span",
          { class: "origin", title: origin },
          html("bdi", {}, highlight([{ text: origin }], view.query)),
        ),
      html("span", {}, highlight(tokens(snapshot.lines[line]), view.query)),
    );
  }

  function draw() {
    rows.show(
      shown.lines.map(() => 1),
      (index) => row(shown.lines[index]),
    );
  }

  return {
    element: html("div", { class: "tab" }, html("div", { class: "bar" }, size, origins), rows.element),
    render(newView, isOpening) {
      const was = view;
      view = newView;
      const { snapshot, op } = view.now;
      if (shown.snapshot !== snapshot) {
        const lines = snapshot.lines.flatMap((text, line) => (text === null ? [] : [line]));
        shown = {
          snapshot,
          lines,
          hasNames: snapshot.ops.some((each) => /\D:|^[^:]+$/.test(each.origins?.[0] ?? "")),
        };
        size.textContent = `${count(lines.length, "line")}, without locations`;
        origins.hidden = !shown.hasNames;
      }
      draw();
      const hasMoved =
        isOpening || was.now.snapshot !== snapshot || was.now.op !== op || was.reveals !== view.reveals;
      const sought = snapshot.ops[op ?? (isOpening ? snapshot.trouble[0] : undefined)];
      if (hasMoved) rows.reveal(shown.lines.indexOf(view.line ?? sought?.line - 1));
    },
  };
}
