// What the selected step has to say: the compiler's diagnostic, the ops set aside, a repair's notes.
import { html, link } from "../core/dom.js";
import { atMost, count, nodeName, opName, prose } from "../core/words.js";

const MOST_SET_ASIDE = 30;

export function stepNotice(store, index) {
  const { name, kind, outcome, diagnostic, setAside, rewrites, notes } = store.overview.steps[index];
  const words = diagnostic || setAside[0]?.diagnostic;
  if (outcome !== "failed" && !setAside.length && !words) {
    const said = [
      kind === "repair" && `The repair \`${name}\` rewrote ${count(rewrites, "op")}.`,
      kind === "tfviz" && "This step is tfviz's own. It changes the spelling, and nothing that is computed.",
      ...notes,
    ].filter(Boolean);
    return said.length > 0 && html("div", { class: "notice" }, prose(said.join(" ")));
  }
  const aside = ({ op, origin, kind: failure }) => {
    const go = () =>
      store.goToFirst(index, (each) => each.name === op && (each.origins?.[0] ?? "") === origin);
    return html("div", {}, link([opName(op), " ", nodeName(origin)], go), ` (${failure})`);
  };
  const title = setAside.length
    ? `failed on ${count(setAside.length, "op")}, and ran again without ${setAside.length > 1 ? "them" : "it"}`
    : outcome === "failed"
      ? "failed"
      : "printed a diagnostic";
  return html(
    "details",
    { class: "notice failure", open: "" },
    html("summary", {}, `${name} ${title}`),
    html(
      "div",
      { class: "notice-body", tabindex: 0 },
      words && html("pre", {}, words),
      notes.map((note) => html("p", {}, prose(note))),
      atMost(MOST_SET_ASIDE, setAside, aside),
    ),
  );
}
