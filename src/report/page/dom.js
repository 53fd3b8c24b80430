// Building elements. The JVM's text only ever becomes a text node or an attribute, never markup.

/** @typedef {Node | string | false | undefined} Child */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Element} parent @param {Child[]} children */
export function append(parent, ...children) {
  for (const child of children) {
    if (child) parent.append(child);
  }
}

/** @param {string} kind A tag and its classes, such as `p.note`. @param {Child[]} children */
export function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  if (classes.length > 0) made.className = classes.join(" ");
  append(made, ...children);
  return made;
}

/** @param {string} title @param {string} hint @param {Child[]} children */
export const section = (title, hint, ...children) => element("section", element("h2", title, " ", element("small", hint)), ...children);

const NUMBERS = new Intl.NumberFormat("en");
/** @param {number} value */
export const number = (value) => NUMBERS.format(value);
/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
/** @param {number} part @param {number} whole */
export const percent = (part, whole) => (part > 0 && part < whole / 2000 ? "<0.1%" : `${((100 * part) / whole).toFixed(1)}%`);

/** @template T, K @param {Iterable<T>} items @param {(item: T) => K} keyOf */
export function groupBy(items, keyOf) {
  /** @type {Map<K, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** The groups of `groupBy`, the largest first. @template T @param {Iterable<T>} items @param {(item: T) => unknown} keyOf */
export const largestFirst = (items, keyOf) => [...groupBy(items, keyOf).values()].sort((a, b) => b.length - a.length);

/** Remembers the results of a function of an index. @template T @param {(index: number) => T} compute */
export function cached(compute) {
  /** @type {T[]} */
  const known = [];
  return (/** @type {number} */ index) => (known[index] ??= compute(index));
}

/** @param {string} label @param {() => string} text */
export function copyButton(label, text) {
  const button = element("button.copy", label);
  button.addEventListener("click", async () => {
    button.textContent = (await copy(text())) ? "Copied" : "The browser refused to copy";
    setTimeout(() => (button.textContent = label), 2000);
  });
  return button;
}

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that is served over plain HTTP has no clipboard API.
    const fill = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    return document.execCommand("copy");
  }
}

/**
 * Makes many links one stop for the Tab key, with the arrow keys to move between them.
 * @param {HTMLElement} parent @param {(from: HTMLElement, key: string) => HTMLElement | undefined} next
 */
export function useArrowKeys(parent, next) {
  parent.addEventListener("keydown", (event) => {
    if (event.altKey || event.metaKey) return;
    const from = /** @type {HTMLElement} */ (event.target);
    const to = next(from, event.key);
    if (!to) return;
    event.preventDefault();
    from.tabIndex = -1;
    to.tabIndex = 0;
    to.focus();
  });
}
