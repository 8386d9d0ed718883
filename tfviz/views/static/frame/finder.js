// The search box, and the buttons that go from one leftover op to the next.
import { html, show } from "../core/dom.js";
import { stepper } from "./steps.js";
import { neighbour } from "../core/store.js";
import { number } from "../core/words.js";

const position = (index, length) =>
  index < 0 ? number(length) : `${number(index + 1)} of ${number(length)}`;

export function finder(store) {
  const input = html("input", {
    type: "search",
    placeholder: "Search  /",
    "aria-label": "Search ops, source nodes and text",
    spellcheck: false,
    oninput: () => store.update({ query: input.value.trim() }),
    onkeydown: (event) => event.key === "Enter" && nextHit(event.shiftKey ? -1 : 1),
  });
  const counters = html("span", { class: "counters" });

  const currentLine = ({ line, now }) =>
    line ?? (now.op === undefined ? undefined : now.snapshot.ops[now.op].line - 1);
  // A graph has no place for a line that belongs to no op.
  const reachable = ({ hits, tab }) => hits.filter((hit) => tab === "ir" || hit.op !== undefined);

  async function nextHit(direction) {
    await store.update();
    const { view } = store;
    const hit = !view.problem && neighbour(reachable(view), currentLine(view), direction, ({ line }) => line);
    if (hit) store.goTo(view.step, hit.op, { line: hit.line });
  }

  function nextTrouble(direction) {
    const { now } = store.view ?? {};
    if (now?.snapshot.trouble.length)
      store.goTo(now.step, neighbour(now.snapshot.trouble, now.op, direction));
  }

  function render(view) {
    if (input.value.trim() !== view.query) input.value = view.query;
    if (view.problem) return show(counters);
    const { trouble, left, wrong } = view.now.snapshot;
    const hits = reachable(view);
    const word = !wrong.length ? "left" : left.length ? "left or wrong" : "wrong";
    const label = html(
      "span",
      { class: left.length ? "left" : "wrong" },
      `${left.length ? "▲" : "≠"} ${position(trouble.indexOf(view.now.op), trouble.length)} ${word}`,
    );
    return show(
      counters,
      view.query &&
        stepper(
          "match",
          `${position(
            hits.findIndex(({ line }) => line === currentLine(view)),
            hits.length,
          )} found`,
          nextHit,
        ),
      trouble.length > 0 && stepper("leftover op", label, nextTrouble, ["(p)", "(n)"]),
    );
  }

  return { element: html("div", { class: "finder" }, input, counters), input, render, nextTrouble };
}
