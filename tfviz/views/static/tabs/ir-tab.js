// The text of the selected step. Each op's source node stands in for its location.
import { Rows, highlight, onPlainClick, tokens } from "../text/code.js";
import { button, classes, copyButton, download, html } from "../core/dom.js";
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

  const whole = () => view.now.snapshot.text;
  const save = () =>
    download(`${store.overview.stem}-${view.step}-${store.overview.steps[view.step].name}.mlir`, whole());
  const actions = html("span", { class: "joined" }, copyButton(whole), button("Download", save));
  // Only the rows in sight are in the page, so a selection of all of them stands for the module.
  let isAllSelected = false;
  const element = html(
    "div",
    { class: "tab", onpointerdown: () => (isAllSelected = false) },
    html("div", { class: "bar" }, size, origins, actions),
    rows.element,
  );
  const isActive = () =>
    element.isConnected &&
    element.closest(".tfviz").contains(document.activeElement) &&
    !document.activeElement.matches("input");
  const listeners = {
    keydown(event) {
      if (!(event.ctrlKey || event.metaKey) || event.key !== "a" || !isActive()) return;
      event.preventDefault();
      event.stopPropagation();
      getSelection().selectAllChildren(rows.element);
      isAllSelected = true;
    },
    copy(event) {
      if (!isAllSelected || !isActive() || !getSelection().containsNode(rows.element.firstChild, true))
        return;
      event.preventDefault();
      event.clipboardData.setData("text/plain", whole());
    },
  };
  for (const [name, listener] of Object.entries(listeners))
    document.addEventListener(name, listener, { signal, capture: true });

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
      html("span", {}, highlight(tokens(snapshot.lineText(line)), view.query)),
    );
  }

  function draw() {
    rows.show(
      shown.lines.map(() => 1),
      (index) => row(shown.lines[index]),
    );
  }

  return {
    element,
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
