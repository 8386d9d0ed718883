// Dragging for the notebook's list of passes. Python owns the rows, and is told of each move.

function render({ model, el }) {
  const life = new AbortController();
  const { signal } = life;
  const rowOf = (event) => {
    const row = event.target.closest?.(".tfviz-passes .widget-vbox > .widget-hbox");
    return row?.closest(".tfviz-passes").contains(el) && row.querySelector(".tfviz-grip") ? row : null;
  };
  const placeOf = (row) => [...row.parentElement.children].indexOf(row);
  let dragged = null;
  const listeners = {
    dragstart(event) {
      dragged = event.target.matches?.(".tfviz-grip") ? rowOf(event) : null;
      if (dragged) event.dataTransfer.setDragImage(dragged, 10, 10);
    },
    dragover: (event) => dragged && rowOf(event) && event.preventDefault(),
    drop(event) {
      const row = dragged && rowOf(event);
      if (!row) return;
      event.preventDefault();
      model.send({ from: placeOf(dragged), to: placeOf(row) });
    },
    dragend: () => (dragged = null),
  };
  // The editor is not yet in the page when this is rendered.
  for (const [name, listener] of Object.entries(listeners))
    document.addEventListener(name, listener, { signal, capture: true });

  function reveal() {
    const list = el.closest(".tfviz-passes")?.firstElementChild;
    const toEnd = () => (list.scrollTop = list.scrollHeight);
    if (!list) return;
    // The new row may be drawn a little later.
    const observer = new MutationObserver(toEnd);
    observer.observe(list, { childList: true, subtree: true });
    setTimeout(() => observer.disconnect(), 1500);
    toEnd();
  }

  model.on("change:added", reveal);
  return () => {
    life.abort();
    model.off("change:added", reveal);
  };
}

export default { render };
