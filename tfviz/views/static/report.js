// The exported file: each part is in a script element of its own, and is unpacked when it is needed.
import { unpack } from "./core/packed.js";
import { mount } from "./viewer.js";

async function fetch(name) {
  const element = document.querySelector(`script[data-part="${name}"]`);
  if (!element) throw new Error(document.querySelector("#left-out").textContent);
  const text = atob(element.textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return unpack(bytes);
}

const root = document.querySelector("#explorer");
mount(root, await fetch("overview"), { fetch, signal: new AbortController().signal });
root.focus();
