// Why ops are left or wrong, what the check found, and what the run noted.
import { highlight, tokens } from "../text/code.js";
import { button, copyButton, download, html, link } from "../core/dom.js";
import { badge, count, error, number, opName, prose, section } from "../core/words.js";

const TONES = { "wrong-values": "wrong", "edge-case": "" };

export function findingTitle({ cause, op, count: amount }) {
  return html(
    "div",
    { class: "finding-title" },
    html("span", { class: `cause ${TONES[cause] ?? "left"}` }, cause),
    op && html("span", {}, opName(op), amount > 1 && html("span", { class: "quiet" }, ` ×${number(amount)}`)),
  );
}

function card(store, finding, index) {
  const { cause, message, evidence, next_step: nextStep, ops, reproducer, step, shownAt } = finding;
  const stepIndex = store.overview.steps.findIndex(({ name }) => name === step);
  const others = Object.entries(ops);
  return html(
    "article",
    { class: "card finding", "data-finding": index, tabindex: -1 },
    html(
      "div",
      { class: "card-head" },
      findingTitle(finding),
      stepIndex >= 0 && link(`at ${step}`, () => store.update({ step: stepIndex, base: null, tab: "diff" })),
      shownAt !== null &&
        button("Show in graph", () =>
          store.goToFirst(shownAt, (op) => op.findings?.includes(index), { tab: "graph" }),
        ),
    ),
    html("p", {}, prose(message)),
    section(
      "Evidence",
      evidence.length > 0 &&
        html(
          "ul",
          {},
          evidence.map((line) => html("li", {}, prose(line))),
        ),
    ),
    section(
      "Explains",
      others.length > 1 &&
        html(
          "div",
          { class: "became" },
          others.map(([name, amount]) => html("span", {}, opName(name), ` ×${number(amount)}`)),
        ),
    ),
    section("Next step", nextStep && html("p", {}, prose(nextStep))),
    reproducer &&
      html(
        "details",
        {},
        html("summary", {}, "Reproducer"),
        html(
          "div",
          { class: "actions" },
          copyButton(reproducer),
          button("Download", () => download(`${store.overview.stem}-${index + 1}-${cause}.mlir`, reproducer)),
        ),
        html(
          "pre",
          {},
          reproducer
            .slice(0, 20_000)
            .split("\n")
            .map((line) => [highlight(tokens(line)), "\n"]),
          reproducer.length > 20_000 && "… The download has the rest.",
        ),
      ),
  );
}

function checkCard(store) {
  const { outcome, reason, method, outputs } = store.overview.check;
  const amount = (value, output) => (output.counts_steps ? count(value, "step") : error(value));
  const cell = (value, output) => html("td", { class: "amount" }, value === null ? "–" : amount(value, output));
  const remark = (output) => (output.is_amplified ? "off by rounding alone" : output.problem);
  const row = (output) =>
    html(
      "tr",
      {},
      html("td", {}, output.name),
      html("td", {}, badge(output.matches ? "match" : "mismatch"), ` ${remark(output)}`),
      cell(output.max_error, output),
      cell(output.tolerance, output),
    );
  const head = html(
    "tr",
    {},
    html("th", {}, "Output"),
    html("th", {}, "Outcome"),
    ["Largest error", "Tolerance"].map((title) => html("th", { class: "amount" }, title)),
  );
  return html(
    "article",
    { class: "card", "data-finding": "check", tabindex: -1 },
    html(
      "div",
      { class: "card-head" },
      html("div", { class: "finding-title" }, html("strong", {}, "Check of values"), badge(outcome)),
      store.overview.hasErrors &&
        button("Show errors in graph", () => store.update({ tab: "graph", colour: "error" })),
    ),
    [reason, method].map((text) => text && html("p", {}, prose(text))),
    outputs.length > 0 && html("table", {}, html("thead", {}, head), html("tbody", {}, outputs.map(row))),
  );
}

export function findingsTab(store) {
  const { findings, notes, versions, outputs } = store.overview;
  const element = html(
    "div",
    { class: "tab scrolls cards" },
    findings.map((finding, index) => card(store, finding, index)),
    !findings.length && html("p", { class: "quiet" }, "There are no findings."),
    checkCard(store),
    html(
      "article",
      { class: "card" },
      section(
        count(notes.length, "note"),
        notes.length > 0 &&
          html(
            "ul",
            {},
            notes.map((note) => html("li", {}, prose(note))),
          ),
      ),
      section(
        "Outputs",
        outputs.map((output) => html("div", {}, output)),
      ),
      section(
        "Versions",
        Object.entries(versions)
          .map((pair) => pair.join(" "))
          .join(", "),
      ),
    ),
  );
  return { element, render() {} };
}

export async function showFinding(store, root, name) {
  await store.update({ tab: "findings" });
  root.querySelector(`[data-finding="${name}"]`)?.focus();
}
