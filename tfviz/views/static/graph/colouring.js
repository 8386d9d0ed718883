// Colours a graph by error or by cost. A scope has the worst error of its ops, or the sum of their costs.

import { html } from "../core/dom.js";
import { compact, error, number } from "../core/words.js";

export const COLOURINGS = {
  dialect: "By dialect",
  error: "By error",
  products: "By MACs",
  bytes: "By bytes",
};
const LEVELS = 5;
// The first level ends here, and each further one at ten or a hundred times as much.
const ERROR_LIMITS = [1e-6, 1e-4, 1e-3, 1e-1];

/** Those of its results, and of the constants that it reads. Null where a size is unknown. */
function bytesOf(snapshot, op) {
  const weights = op.operands.filter((value) => snapshot.ops[snapshot.values[value].producer]?.isConstant);
  const sizes = [...op.results, ...weights].map((value) => snapshot.values[value].bytes);
  return sizes.includes(null) ? null : sizes.reduce((sum, size) => sum + size, 0);
}

const errorText = (size) => (size === null || size === Infinity ? "NaN or ∞" : error(size));

/** What the side panel says of one op. */
export function measures(snapshot, op) {
  const bytes = bytesOf(snapshot, op);
  return [
    op.error !== undefined && `Relative error of its source node: ${errorText(op.error)}`,
    op.products && `${number(op.products)} multiply-accumulates`,
    bytes && `${compact(bytes, "B")} of results and constants`,
  ].filter(Boolean);
}

const KINDS = {
  error: { of: (_, op) => (op.error === null ? Infinity : op.error), join: Math.max, text: errorText },
  products: { of: (_, op) => (op.products === undefined ? 0 : op.products), text: (sum) => compact(sum) },
  bytes: { of: bytesOf, text: (sum) => compact(sum, "B") },
};
const cache = new WeakMap();

/** `shade(item)` gives a level and a label, or nothing for an item with no such measure. */
export function colouring(snapshot, name) {
  if (!KINDS[name]) return null;
  if (!cache.has(snapshot)) cache.set(snapshot, {});
  return (cache.get(snapshot)[name] ??= measured(snapshot, name));
}

function measured(snapshot, name) {
  const { of, join = (one, other) => one + other, text } = KINDS[name];
  const totals = new Map();

  function total(item) {
    if (totals.has(item)) return totals.get(item);
    // A function may call itself.
    const sum = { amount: undefined, isUnknown: false };
    totals.set(item, sum);
    const op = item.kind === "op" ? snapshot.ops[item.op] : undefined;
    const own = op && of(snapshot, op);
    const inner = (item.children ?? (op ? snapshot.sheetsBehind(op) : [])).map(total);
    for (const { amount, isUnknown } of [{ amount: own ?? undefined, isUnknown: own === null }, ...inner]) {
      if (amount !== undefined) sum.amount = join(sum.amount ?? 0, amount);
      sum.isUnknown ||= isUnknown;
    }
    return sum;
  }

  const whole = total(snapshot.sheets[0]);
  const limits =
    name === "error" ? ERROR_LIMITS : [1e-3, 1e-2, 1e-1, 0.5].map((share) => share * (whole.amount ?? 0));
  const label = ({ amount = 0, isUnknown }) =>
    !isUnknown ? text(amount) : amount ? `≥ ${text(amount)}` : "?";
  return {
    name,
    limits: limits.map(text),
    whole: whole.amount === undefined && !whole.isUnknown ? "" : label(whole),
    shade(item) {
      const sum = total(item);
      if (!sum.isUnknown && (sum.amount === undefined || (name !== "error" && !sum.amount))) return undefined;
      return { level: limits.filter((limit) => sum.amount > limit).length, label: label(sum) };
    },
  };
}

export function legend({ name, limits, whole }, { hasErrors }) {
  if (name === "error" && !hasErrors) return "No values inside the model were compared. Run a check first.";
  const title = {
    error: "Relative error, worst in a scope",
    products: "Multiply-accumulates (MACs), with one round of each loop",
    bytes: "Bytes of results and constants",
  }[name];
  const levels = Array.from({ length: LEVELS }, (_, level) =>
    html("span", { class: `swatch level-${level}` }, level < LEVELS - 1 ? `≤ ${limits[level]}` : "more"),
  );
  return [
    html("strong", {}, whole ? `${title}: ${whole}` : title),
    levels,
    html("span", { class: "swatch" }, name === "error" ? "not compared" : "none"),
  ];
}
