// The exported file: each part is in a script element of its own, and is unpacked when it is needed.
import { unpack } from "./core/packed.js";
import { addressOf, stateOfAddress } from "./core/address.js";
import { mount, tabsOf } from "./viewer.js";

async function fetch(name) {
  const element = document.querySelector(`script[data-part="${name}"]`);
  if (!element) throw new Error(document.querySelector("#left-out").textContent);
  const text = atob(element.textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return unpack(bytes);
}

const root = document.querySelector("#explorer");
const overview = await fetch("overview");
const named = () => stateOfAddress(overview, tabsOf(overview));
// The first view, and one that the address asked for, get no entry of their own in the history.
let isFollowing = true;

function onView(view) {
  const address = addressOf(view);
  try {
    if (address !== location.hash) history[isFollowing ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // A sandboxed frame has no address to change.
  }
  isFollowing = false;
}

const store = mount(root, overview, { fetch, signal: new AbortController().signal, onView, start: named() });
addEventListener("popstate", () => {
  const { sheet, ...state } = named();
  isFollowing = true;
  // The op opens the way to itself. The function that was shown may be another.
  store.update({ ...state, reveals: store.state.reveals + 1 }).then(() => {
    isFollowing = sheet !== undefined && sheet !== store.view.now?.snapshot.sheet(store.state.sheet).key;
    if (isFollowing) store.enter(sheet);
  });
});
root.focus();
