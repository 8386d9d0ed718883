// Pans and zooms a drawing with the pointer and the wheel.

const MARGIN = 20;
const SCALES = [0.02, 3];
const DRAG_PIXELS = 4;

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  width = 0;
  height = 0;
  /** True until the user moves a picture that was shown whole. */
  isFitted = false;
  /** Another camera, which repeats the user's moves. */
  twin = null;
  #onMove;

  constructor(surface, onMove, onClick) {
    this.#onMove = onMove;
    let press = null;
    surface.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      press = { x: event.clientX, y: event.clientY, target: event.target, isDrag: false };
      surface.setPointerCapture(event.pointerId);
    });
    surface.addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
      if (!press || (!press.isDrag && Math.hypot(x - press.x, y - press.y) < DRAG_PIXELS)) return;
      this.pan(x - press.x, y - press.y);
      press = { x, y, isDrag: true };
    });
    surface.addEventListener("pointerup", () => {
      if (press && !press.isDrag) onClick(press.target);
      press = null;
    });
    surface.addEventListener("pointercancel", () => (press = null));
    surface.addEventListener("wheel", (event) => this.#wheel(event, surface), { passive: false });
  }

  pan(right, down) {
    for (const camera of [this, this.twin]) camera?.place(camera.x + right, camera.y + down, camera.scale);
  }

  zoom(factor, x = this.width / 2, y = this.height / 2) {
    const scale = Math.min(SCALES[1], Math.max(SCALES[0], this.scale * factor));
    for (const camera of [this, this.twin]) {
      camera?.place(
        x - ((x - camera.x) * scale) / camera.scale,
        y - ((y - camera.y) * scale) / camera.scale,
        scale,
      );
    }
  }

  place(x, y, scale, isFitted = false) {
    Object.assign(this, { x, y, scale, isFitted });
    this.#onMove();
  }

  scaleToFit({ width, height }) {
    return Math.max(
      Number.EPSILON,
      Math.min(1.1, (this.width - 2 * MARGIN) / width, (this.height - 2 * MARGIN) / height),
    );
  }

  fit(scene, scale = this.scaleToFit(scene)) {
    this.place((this.width - scene.width * scale) / 2, (this.height - scene.height * scale) / 2, scale, true);
  }

  /** Looks at a point, but not past the edges of the scene. */
  centre(x, y, scene, scale = this.scale) {
    const along = (at, size, room) => {
      const spare = room - size * scale;
      return spare > 2 * MARGIN
        ? spare / 2
        : Math.min(MARGIN, Math.max(spare - MARGIN, room / 2 - at * scale));
    };
    this.place(along(x, scene.width, this.width), along(y, scene.height, this.height), scale);
  }

  /** The part of the scene that is in sight. */
  get sight() {
    return {
      x: -this.x / this.scale,
      y: -this.y / this.scale,
      width: this.width / this.scale,
      height: this.height / this.scale,
    };
  }

  #wheel(event, surface) {
    const unit = event.deltaMode ? 20 : 1;
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = surface.getBoundingClientRect();
      this.zoom(
        Math.exp(-Math.max(-30, Math.min(30, event.deltaY * unit)) / 120),
        event.clientX - left,
        event.clientY - top,
      );
    } else if (surface.closest(".tfviz:focus-within, .tfviz.page")) {
      this.pan(-event.deltaX * unit, -event.deltaY * unit);
    } else {
      // The notebook goes on scrolling until the explorer is clicked.
      return;
    }
    event.preventDefault();
  }
}
