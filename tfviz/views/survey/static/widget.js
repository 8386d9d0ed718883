// The table of models in a notebook. The kernel answers a chosen row with that model's explorer.

import { enliven } from "./table.js";

function render({ model, el }) {
  // The markup comes from the report's template, which escapes every name.
  const page = new DOMParser().parseFromString(model.get("markup"), "text/html");
  el.replaceChildren(...page.body.children);
  enliven(el, (row) => {
    model.set("selected", Number(row.dataset.index));
    model.save_changes();
  });

  function refresh() {
    el.querySelector(".message").textContent = model.get("message");
    for (const row of el.querySelector("table.models").tBodies) {
      row.classList.toggle("open", Number(row.dataset.index) === model.get("selected"));
    }
  }
  const events = ["change:selected", "change:message"];
  for (const event of events) model.on(event, refresh);
  refresh();
  return () => events.forEach((event) => model.off(event, refresh));
}

export default { render };
