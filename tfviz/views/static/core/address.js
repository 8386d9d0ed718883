// Keeps the step, the tab, the function and the op in the page's address, for reloads, Back and links.

/** The state that the address names. Whatever does not fit this lowering is left out. */
export function stateOfAddress(overview, tabs) {
  const named = new URLSearchParams(location.hash.slice(1));
  const whole = (key, limit) => {
    const value = /^\d+$/.test(named.get(key)) ? Number(named.get(key)) : limit;
    return value < limit ? value : null;
  };
  const step = whole("step", overview.steps.length) ?? overview.opening;
  const at = whole("at", overview.steps.length) ?? step;
  const op = whole("op", overview.lineage.links.findLast((link) => link.step <= at).names.length);
  return {
    step,
    base: whole("from", step),
    anchor: op === null ? null : { step: at, op },
    ...(tabs.includes(named.get("tab")) && { tab: named.get("tab") }),
    ...(named.has("function") && { sheet: named.get("function") }),
  };
}

export function addressOf({ step, tab, base, subject, now, sheet }) {
  const named = { step, tab };
  if (tab === "diff" && base !== null) named.from = base;
  if (now) named.function = now.snapshot.sheet(sheet).key;
  const chosen = subject?.isOther ? now : subject;
  if (chosen?.op !== undefined)
    Object.assign(named, { op: chosen.op }, chosen.step !== step && { at: chosen.step });
  return `#${new URLSearchParams(named)}`;
}
