// Two graphs side by side that open, pan and zoom together.
import { Canvas } from "./canvas.js";
import { html } from "../core/dom.js";

export function graphPair(store, signal) {
  let sides = [];
  const canvases = [0, 1].map((side) => new Canvas(store, (op) => sides[side].onSelect(op), signal));
  [canvases[0].camera.twin, canvases[1].camera.twin] = [canvases[1].camera, canvases[0].camera];
  let shownSnapshots = [];
  return {
    canvases,
    element: html(
      "div",
      { class: "pair" },
      canvases.map((canvas) => canvas.element),
    ),
    /** A new pair of modules opens the way to each side's `focus`, unless an op is selected. */
    show(newSides, { sheet, reveals }) {
      sides = newSides;
      const isNew =
        sides.some(({ snapshot }, side) => snapshot !== shownSnapshots[side]) &&
        sides.every(({ op }) => op === undefined);
      shownSnapshots = sides.map(({ snapshot }) => snapshot);
      for (const { snapshot, focus } of isNew ? sides : []) {
        for (const key of snapshot.wayTo(focus)) store.open.add(key);
        sheet = store.state.sheet = snapshot.itemOf(focus)?.sheet.key ?? sheet;
      }
      canvases.forEach((canvas, side) => {
        const [own, other] = [sides[side], sides[1 - side]];
        const near = other.snapshot.wayTo(other.op ?? (own.focus === undefined ? other.focus : undefined));
        canvas.show({ ...own, near, sheet: own.snapshot.sheet(sheet), reveals });
      });
      const wholeScale = Math.min(...canvases.map((canvas) => canvas.wholeScale));
      if (isNew || canvases[0].camera.scale !== canvases[1].camera.scale)
        for (const canvas of canvases) canvas.frame(wholeScale);
    },
  };
}
