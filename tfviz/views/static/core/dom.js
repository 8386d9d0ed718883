// Builds elements. Strings always become text nodes, so no name from a model is read as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== undefined && value !== null) element.setAttribute(name, value);
  }
  return show(element, children);
}

/** Replaces an element's children. Lists are flattened, and anything falsy is skipped. */
export function show(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function classes(...names) {
  return names.filter(Boolean).join(" ");
}

export function button(label, onclick, attributes = {}) {
  return html("button", { type: "button", onclick, ...attributes }, label);
}

export function link(label, onclick, attributes = {}) {
  return button(label, onclick, { class: "link", ...attributes });
}

export function copyButton(text, label = "Copy") {
  const element = button(label, async () => {
    try {
      await navigator.clipboard.writeText(typeof text === "function" ? text() : text);
      element.textContent = "Copied";
    } catch {
      element.textContent = "Not allowed here: select the text";
    }
    setTimeout(() => (element.textContent = label), 2000);
  });
  return element;
}

export function download(name, text, type = "text/plain") {
  const href = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
