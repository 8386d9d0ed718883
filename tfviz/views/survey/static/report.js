// The report is whole without a script. This only folds it up, and adds sorting and filtering.

import { button, copyButton, download, html } from "../../static/core/dom.js";
import { enliven } from "./table.js";

function makeTabs(group) {
  const panels = [...group.children];
  const tabs = panels.map((panel) => button(panel.dataset.title, () => select(panel)));
  function select(chosen) {
    panels.forEach((panel, index) => {
      panel.classList.toggle("folded", panel !== chosen);
      tabs[index].ariaPressed = panel === chosen;
    });
  }
  group.classList.add("live");
  group.prepend(html("div", { class: "tabs" }, tabs));
  select(panels.find((panel) => "first" in panel.dataset) ?? panels[0]);
}

// A frame keeps the two pages' styles and keys apart. Only an open row has one, as each holds its modules.
function explorerOf(parts) {
  const [start, end] = JSON.parse(document.querySelector("#explorer-page").textContent);
  const frame = html("iframe", { title: "The model's explorer", allow: "fullscreen; clipboard-write" });
  frame.srcdoc = start + JSON.parse(parts.textContent) + end;
  return frame;
}

function toggleDetails(row) {
  const isOpen = row.classList.toggle("open");
  const parts = row.querySelector("script.parts");
  row.querySelector("button").ariaExpanded = isOpen;
  row.querySelector("iframe")?.remove();
  if (isOpen && parts) parts.parentElement.prepend(explorerOf(parts));
}

function offerReproducer(listing) {
  const text = listing.textContent;
  const save = button("Download", () => download("reproducer.mlir", text));
  listing.after(html("p", { class: "actions" }, copyButton(text), save));
}

document.querySelectorAll(".views").forEach(makeTabs);
document.querySelectorAll("pre.reproducer").forEach(offerReproducer);
enliven(document, toggleDetails);
