import { svg } from "../core/dom.js";

const SAVED_STYLES = [
  "fill",
  "fill-opacity",
  "stroke",
  "stroke-width",
  "stroke-dasharray",
  "stroke-linejoin",
  "paint-order",
  "opacity",
  "font-family",
  "font-size",
  "font-weight",
  "text-anchor",
];

/** The drawing as a file that needs no stylesheet. */
export function standalone(drawing, { width, height }, background) {
  const copy = drawing.cloneNode(true);
  copy.removeAttribute("transform");
  const copies = copy.querySelectorAll("*");
  // Other programs read only the older colour syntax, which a canvas converts to.
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const colours = new Map();
  const plain = (value) => {
    if (!/^(color|okl)/.test(value)) return value;
    if (!colours.has(value)) {
      pixel.reset();
      pixel.fillStyle = value;
      pixel.fillRect(0, 0, 1, 1);
      const [red, green, blue, alpha] = pixel.getImageData(0, 0, 1, 1).data;
      colours.set(value, alpha ? `rgb(${red},${green},${blue})` : "none");
    }
    return colours.get(value);
  };
  drawing.querySelectorAll("*").forEach((element, index) => {
    if (["g", "title"].includes(element.tagName)) return;
    const style = getComputedStyle(element);
    for (const name of SAVED_STYLES) copies[index].setAttribute(name, plain(style.getPropertyValue(name)));
  });
  const sheet = svg("rect", {
    x: -10,
    y: -10,
    width: width + 20,
    height: height + 20,
    fill: plain(background),
  });
  const picture = svg(
    "svg",
    { width: width + 20, height: height + 20, viewBox: `-10 -10 ${width + 20} ${height + 20}` },
    sheet,
    copy,
  );
  return new XMLSerializer().serializeToString(picture);
}
