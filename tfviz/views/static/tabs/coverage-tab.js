// What became of each type of op.
import { button, classes, html, link, show } from "../core/dom.js";
import { atMost, count, number, opName } from "../core/words.js";

const COLUMNS = { op: "Op", entered: "Entered", lowered: "Lowered", left: "Left" };

export function coverageTab(store) {
  const { rows, entry, backend, division } = store.overview;
  const element = html("div", { class: "tab scrolls" });
  let order = { column: "left", direction: -1 };
  let view;

  function heading([column, title]) {
    const isSorted = column === order.column;
    const sort = () => {
      order = { column, direction: isSorted ? -order.direction : column === "op" ? 1 : -1 };
      render(view);
      element.querySelector("[aria-sort] button").focus();
    };
    const sorted = isSorted ? (order.direction > 0 ? "ascending" : "descending") : null;
    return html(
      "th",
      { class: classes(column !== "op" && "amount"), "aria-sort": sorted },
      button(title, sort, { class: "link" }),
    );
  }

  function row({ op, entered, lowered, left, became }, selected) {
    const open = () =>
      store.goToFirst(left ? store.lastStep : entry, (each) => each.name === op, { query: op });
    const amount = (value, style) =>
      html(
        "td",
        { class: classes("amount", value ? style : "quiet") },
        style && value > 0 && "▲ ",
        number(value),
      );
    const products = Object.entries(became).sort((one, other) => other[1] - one[1]);
    return html(
      "tr",
      { class: classes("leads", selected.has(op) && "selected"), onclick: open },
      html(
        "td",
        {},
        link(opName(op), () => {}, { title: "Show these ops" }),
      ),
      amount(entered),
      amount(lowered),
      amount(left, "left"),
      html(
        "td",
        {},
        html(
          "div",
          { class: "became" },
          atMost(8, products, ([name, times]) =>
            html("span", {}, opName(name), html("span", { class: "quiet" }, ` ×${number(times)}`)),
          ),
          !products.length && lowered > 0 && html("span", { class: "quiet" }, "folded away"),
        ),
      ),
    );
  }

  function render(newView) {
    view = newView;
    const { anchor, query, subject } = view;
    const entering = anchor
      ? store.lineage.follow(anchor.step, anchor.op, entry).map((op) => store.lineage.nameOf(entry, op))
      : [];
    const selected = new Set([...entering, subject.snapshot.ops[subject.op]?.name]);
    const { column, direction } = order;
    const compare = (one, other) =>
      column === "op" ? one.op.localeCompare(other.op) : one[column] - other[column];
    const sorted = rows.toSorted(
      (one, other) => direction * compare(one, other) || other.entered - one.entered,
    );
    const matches = ({ op, became }) =>
      query && [op, ...Object.keys(became)].some((name) => name.toLowerCase().includes(query.toLowerCase()));
    const sum = (key) => number(rows.reduce((all, each) => all + each[key], 0));
    const { scrollTop } = element;
    const table = html(
      "table",
      { class: "coverage" },
      html("thead", {}, html("tr", {}, Object.entries(COLUMNS).map(heading), html("th", {}, "Became"))),
      html(
        "tbody",
        {},
        sorted.map((each) =>
          Object.assign(row(each, selected), { ariaCurrent: matches(each) ? "true" : null }),
        ),
      ),
      html(
        "tfoot",
        {},
        html(
          "tr",
          {},
          html("td", {}, count(rows.length, "op type")),
          ["entered", "lowered", "left"].map((key) => html("td", { class: "amount" }, sum(key))),
          html("td"),
        ),
      ),
    );
    show(
      element,
      backend && html("p", { class: "quiet remark" }, `The backend takes: ${backend}.`),
      division && html("p", { class: "remark" }, division),
      rows.length ? table : html("div", { class: "empty" }, "No TensorFlow op enters legalization here."),
    ).scrollTop = scrollTop;
  }

  return { element, render };
}
