// Numbers, names and sentences as every panel shows them.
import { html } from "./dom.js";

const HUES = {
  tf: "tf",
  tf_executor: "executor",
  tf_device: "executor",
  tf_saved_model: "executor",
  tosa: "tosa",
  stablehlo: "stablehlo",
  mhlo: "mhlo",
  chlo: "mhlo",
  linalg: "linalg",
  tensor: "buffer",
  memref: "buffer",
  bufferization: "buffer",
  scf: "loop",
  cf: "loop",
  affine: "loop",
  llvm: "tosa",
};
const NUMBERS = new Intl.NumberFormat("en");

export const SIGNS = { added: "+", removed: "−", changed: "~" };
export const number = (value) => NUMBERS.format(value);
export const count = (amount, one, many = `${one}s`) => `${number(amount)} ${amount === 1 ? one : many}`;
export const dialectOf = (name) => name.split(".")[0];
export const hue = (dialect) => `hue-${Object.hasOwn(HUES, dialect) ? HUES[dialect] : "other"}`;
export const error = (size) => (size === 0 ? "0" : size < 0.01 ? size.toExponential(1) : size.toPrecision(3));

export function duration(seconds) {
  if (seconds === null) return "";
  return seconds < 1 ? `${Math.max(1, Math.round(seconds * 1000))} ms` : `${seconds.toFixed(1)} s`;
}

/** Each distinct key with how often it occurs, the most frequent first. */
export function frequencies(keys) {
  const counts = new Map();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return [...counts].sort((one, other) => other[1] - one[1]);
}

export function opName(name) {
  const dialect = dialectOf(name);
  return html(
    "span",
    { class: "op-name" },
    html("span", { class: `dialect ${hue(dialect)}` }, dialect),
    name.slice(dialect.length),
  );
}

/** A node's name that may wrap after any slash. */
export function nodeName(name) {
  return html(
    "span",
    { class: "node-name" },
    name.split(/(?<=\/)/).map((part) => [part, html("wbr")]),
  );
}

/** A sentence with its `backticks` as code. */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

export function badge(word) {
  return html("span", { class: `badge ${word.replace(" ", "-")}` }, word);
}

export function section(title, ...children) {
  return children.flat(Infinity).some(Boolean) && html("section", {}, html("h3", {}, title), children);
}

/** At most `most` of the entries, and a line that says how many more there are. */
export function atMost(most, entries, render) {
  const more = entries.length - most;
  return [
    entries.slice(0, most).map(render),
    more > 0 && html("div", { class: "quiet" }, `and ${number(more)} more`),
  ];
}
