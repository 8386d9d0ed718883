// What one step did, or what lies between any two, as text or as graphs.

import { html, show } from "../core/dom.js";
import { sideBySide, switcher } from "./side-by-side.js";

export function diffTab(store, signal) {
  const sides = sideBySide(store, signal);
  const [bar, heads, nothing] = ["bar", "heads", "empty"].map((name) => html("div", { class: name }));

  function chooser(label, chosen, isOffered, onChoose) {
    const options = store.overview.steps.map(
      ({ name }, step) =>
        isOffered(step) &&
        html("option", { value: step, selected: step === chosen ? "" : null }, `${step}  ${name}`),
    );
    const onchange = ({ target }) => onChoose(Number(target.value));
    return html("label", {}, label, html("select", { "data-focus": label, onchange }, options));
  }

  return {
    element: html("div", { class: "tab diff-tab" }, bar, heads, sides.element),
    render(view, isOpening) {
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
      const controls = sides.render(view, view.diffAs, isOpening, sides.isSame(view) ? nothing : undefined);
      show(bar, switcher(store, view, "diffAs", { text: "Text", graph: "Graphs" }), controls);
    },
  };
}
