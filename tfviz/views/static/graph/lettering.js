// Measures text, since SVG neither clips it nor makes room for it.

const context = new OffscreenCanvas(1, 1).getContext("2d");
let family = "sans-serif";
let current;

export function useFontOf(element) {
  family = getComputedStyle(element).fontFamily || family;
}

/** `style` is a weight and a size, such as `600 12px`. */
export function textWidth(text, style) {
  if (current !== `${style} ${family}`) context.font = current = `${style} ${family}`;
  return context.measureText(text).width;
}

export function clip(text, room, style) {
  let kept = text.slice(0, 200);
  if (textWidth(kept, style) <= room) return kept;
  kept = kept.slice(0, Math.ceil((kept.length * room) / textWidth(kept, style)));
  while (kept && textWidth(`${kept}…`, style) > room) kept = kept.slice(0, -1);
  return `${kept}…`;
}
