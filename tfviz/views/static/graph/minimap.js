// The whole graph in small, with its marked ops and the part that is in sight.
import { classes, show, svg } from "../core/dom.js";

const SMALLEST_MARK = 4;

export class Minimap {
  #shapes = svg("g");
  #sight = svg("rect", { class: "sight", rx: 2 });
  #across = 1;
  #down = 1;

  constructor(onPick) {
    const pick = (event) => {
      if (!(event.buttons & 1)) return;
      this.element.setPointerCapture(event.pointerId);
      const { left, top } = this.element.getBoundingClientRect();
      onPick((event.clientX - left) / this.#across, (event.clientY - top) / this.#down);
    };
    this.element = svg(
      "svg",
      { class: "minimap", "aria-hidden": true, onpointerdown: pick, onpointermove: pick },
      this.#shapes,
      this.#sight,
    );
  }

  show(scene, tallies, room) {
    const width = Math.round(Math.min(56, room.width / 15));
    const height = Math.max(40, Math.min(room.height - 20, (2 * width * scene.height) / scene.width));
    this.element.setAttribute("width", width);
    this.element.setAttribute("height", height);
    [this.#across, this.#down] = [width / scene.width, height / scene.height];
    const shapes = scene.boxes.map((box) => {
      const mark = !box.children && Object.keys(tallies).findLast((each) => tallies[each].has(box.item));
      return {
        mark,
        shape: svg("rect", {
          class: classes(box.children && "open", mark),
          ...this.#scaled(box, mark ? SMALLEST_MARK : 1),
        }),
      };
    });
    show(
      this.#shapes,
      shapes.sort((one, other) => Boolean(one.mark) - Boolean(other.mark)).map(({ shape }) => shape),
    );
  }

  move(sight, scene) {
    const [x, y] = [Math.max(0, sight.x), Math.max(0, sight.y)];
    const width = Math.min(scene.width, sight.x + sight.width) - x;
    const height = Math.min(scene.height, sight.y + sight.height) - y;
    this.element.classList.toggle("needless", width > scene.width - 1 && height > scene.height - 1);
    for (const [name, value] of Object.entries(this.#scaled({ x, y, width, height }, 2)))
      this.#sight.setAttribute(name, value);
  }

  #scaled({ x, y, width, height }, least) {
    return {
      x: x * this.#across,
      y: y * this.#down,
      width: Math.max(least, width * this.#across),
      height: Math.max(least, height * this.#down),
    };
  }
}
