// The view is the URL's fragment, and nothing else. So links, Back, Forward and reload all work.

import { append, byId, element, number } from "./dom.js";

/** @import {Child} from "./dom.js" */
/** @typedef {Record<string, string | number | undefined>} Settings An undefined setting is left out. */

/** The settings whose names begin like this say what is unfolded, and no link keeps them. */
const UNFOLDED = "open.";

let settings = new URLSearchParams();
let isTyping = false;
let redraw = () => {};

/** @param {string} name */
export const setting = (name) => settings.get(name) ?? undefined;

/** The URL of a view with just these settings. @param {Settings} wanted */
export function urlOf(wanted) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(wanted)) {
    if (value !== undefined) query.set(name, String(value));
  }
  return `#${query}`;
}

/** The URL of the present view with some settings changed. @param {Settings} changes */
export function urlWith(changes) {
  const kept = [...settings].filter(([name]) => !name.startsWith(UNFOLDED) && name !== "skip");
  return urlOf({ ...Object.fromEntries(kept), ...changes });
}

/** @param {string} kind As for `element`. @param {string} url @param {Child[]} children */
export function link(kind, url, ...children) {
  const made = element(kind, ...children);
  made.setAttribute("href", url);
  return made;
}

/** A link that is on or off, and keeps the focus. @param {string} key @param {boolean} isOn @param {HTMLElement} made */
export function toggle(key, isOn, made) {
  made.dataset.key = key;
  if (isOn) made.setAttribute("aria-current", "true");
  return made;
}

/** @param {string} key @param {number} amount */
function rememberUnfolded(key, amount) {
  settings.set(UNFOLDED + key, String(amount));
  history.replaceState(history.state, "", `#${settings}`);
}

/**
 * Shows the first items, and a button that says how many more there are.
 * @template T @param {HTMLElement} parent @param {string} key @param {T[]} items @param {number} first
 * @param {(item: T, index: number) => Child} show
 */
export function paged(parent, key, items, first, show) {
  const button = element("button.more");
  let shown = 0;
  const nextStop = () => Math.min(items.length, shown + Math.max(250, shown));
  const showUpTo = (/** @type {number} */ stop) => {
    button.remove();
    for (; shown < Math.min(stop, items.length); shown++) append(parent, show(items[shown], shown));
    if (shown === items.length) return;
    const rest = number(items.length - shown);
    button.textContent = nextStop() === items.length ? `Show the other ${rest}` : `Show ${number(nextStop() - shown)} of the other ${rest}`;
    parent.append(button);
  };
  button.addEventListener("click", () => {
    const last = button.previousElementSibling;
    showUpTo(nextStop());
    rememberUnfolded(key, shown);
    const added = last?.nextElementSibling;
    const control = added?.querySelector("summary, a") ?? added;
    if (control instanceof HTMLElement) control.focus();
  });
  showUpTo(Number(setting(UNFOLDED + key)) || first);
  return parent;
}

/** A part that is built when it is first opened. @param {string} key @param {boolean} opens @param {HTMLElement} summary @param {() => Node} body */
export function foldable(key, opens, summary, body) {
  const details = /** @type {HTMLDetailsElement} */ (element("details", summary));
  let isOpen = (setting(UNFOLDED + key) ?? (opens ? "1" : "0")) === "1";
  details.open = isOpen;
  if (isOpen) details.append(body());
  details.addEventListener("toggle", () => {
    if (details.open === isOpen) return;
    isOpen = details.open;
    if (details.children.length === 1) details.append(body());
    rememberUnfolded(key, Number(isOpen));
  });
  return details;
}

/** @param {string} url @param {number} scroll */
export function go(url, scroll) {
  history.pushState({ scroll }, "", url);
  isTyping = false;
  redraw();
}

/** Draws the view of the URL, now and whenever that changes. @param {() => Child[]} draw */
export function startRouting(draw) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const view = byId("view");
  redraw = () => {
    const focused = /** @type {HTMLElement} */ (document.activeElement);
    settings = new URLSearchParams(location.hash.slice(1));
    if (!isTyping) search.value = setting("q") ?? "";
    view.replaceChildren();
    append(view, ...draw());
    scrollTo(0, history.state?.scroll ?? 0);
    if (focused !== document.body && (!focused.isConnected || focused.offsetParent === null)) {
      const again = document.querySelector(`[data-key="${focused.dataset.key}"]`);
      if (again instanceof HTMLElement) again.focus({ preventScroll: history.state !== null });
      else view.focus({ preventScroll: true });
    }
  };
  const rememberScroll = () => history.replaceState({ scroll: scrollY }, "");
  history.scrollRestoration = "manual";
  addEventListener("click", rememberScroll, { capture: true });
  addEventListener("scrollend", rememberScroll);
  addEventListener("popstate", () => {
    isTyping = false;
    redraw();
  });
  search.addEventListener("input", () => {
    // One search is one step of the history, however many keys it takes.
    const url = urlWith({ q: search.value || undefined });
    if (isTyping) history.replaceState(null, "", url);
    else history.pushState(null, "", url);
    isTyping = true;
    redraw();
  });
  search.addEventListener("blur", () => (isTyping = false));
  redraw();
}

/** Binds a key for the times when no text is being typed. @param {string} key @param {() => void} act */
export function onKey(key, act) {
  addEventListener("keydown", (event) => {
    const isCommand = event.metaKey || (event.ctrlKey && !event.altKey);
    if (event.key !== key || isCommand || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    act();
  });
}

/** A filter that is in force, as a link that lifts it. @param {string} name @param {string} label */
export function chip(name, label) {
  const made = link("a.chip", urlWith({ [name]: undefined }), label, element("span", " ×"));
  made.setAttribute("aria-label", `Remove the filter: ${label}`);
  return made;
}
