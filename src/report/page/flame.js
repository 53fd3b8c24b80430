// The flame graph, with the outermost calls on top. Only the part that shows is ever worked out.

import { count, element, groupBy, number, percent, useArrowKeys } from "./dom.js";
import { link, setting, toggle, urlWith } from "./route.js";
import { frameAt, isOwn, methodOf, parsePath, withoutPackage } from "./stacks.js";

/** @typedef {{stack: number, weight: number, isAlarming?: boolean}} Sample */
/** @typedef {{samples: Sample[], depth: number, frame: number, weight: number, isAlarming: boolean}} Call */
/** @typedef {{row: number, left: number, width: number}} Place Its left and width are fractions. */

/** Narrower calls share one bar, which is at least this wide and leads to them. */
const NARROWEST = 0.006;
/** This many callees of the focus have bars of their own, and as many alarming calls, however narrow. */
const ALWAYS_DRAWN = 30;
const MOST_ROWS = 48;
/** A longer run of library frames or of recursion is folded, but for its first frame and its last few. */
const RUN = { longest: 7, end: 4 };
const CALLERS_SHOWN = 3;

/** @param {Sample[]} samples @param {number} depth @returns {Call} */
function callOf(samples, depth) {
  let weight = 0;
  for (const sample of samples) weight += sample.weight;
  return { samples, depth, weight, frame: frameAt(samples[0].stack, depth - 1) ?? -1, isAlarming: samples.some((sample) => sample.isAlarming) };
}

/** @param {Call} call */
function calleesOf({ samples, depth }) {
  const byMethod = groupBy(samples, ({ stack }) => {
    const frame = frameAt(stack, depth);
    return frame === undefined ? undefined : methodOf(frame);
  });
  byMethod.delete(undefined);
  return [...byMethod.values()].map((alike) => callOf(alike, depth + 1)).sort((a, b) => b.weight - a.weight);
}

/** @param {Call} call */
const pathOf = (call) => (call.depth === 0 ? undefined : `${call.samples[0].stack}.${call.depth}`);

/** The calls from `first` on that neither branch nor lose weight, and the callees of the last. @param {Call} first */
function chainFrom(first) {
  const chain = [first];
  let callees = calleesOf(first);
  while (callees[0]?.weight === first.weight) {
    chain.push(callees[0]);
    callees = calleesOf(callees[0]);
  }
  return { chain, callees };
}

/** The rows of a chain, each of which is one call or a folded run. @param {Call[]} chain */
function foldRuns(chain) {
  /** @type {Call[][]} */
  const rows = [];
  /** @type {Call[]} */
  let run = [];
  const endRun = () => {
    if (run.length > RUN.longest) rows.push(run.splice(0, 1), run.splice(0, run.length - RUN.end));
    for (const call of run) rows.push([call]);
    run = [];
  };
  const seen = new Set();
  for (const call of chain) {
    if (isOwn(call.frame) && !seen.has(methodOf(call.frame))) {
      endRun();
      rows.push([call]);
    } else {
      run.push(call);
    }
    seen.add(methodOf(call.frame));
  }
  endRun();
  return rows;
}

class Flame {
  root = element("div.flame");
  /** @type {Map<HTMLElement, Place>} */
  places = new Map();
  spareBars = ALWAYS_DRAWN;
  rows = 0;
  folds = setting("frames") !== "all";

  /** @param {number} total @param {string | undefined} unit */
  constructor(total, unit) {
    this.total = total;
    this.unit = unit;
  }

  /** @param {string} kind @param {string} name @param {number | undefined} weight @param {string} url @param {Place} place */
  bar(kind, name, weight, url, place) {
    const bar = link(kind, url, place.width > 0.5 ? name : place.width > 0.02 && withoutPackage(name));
    bar.title = name;
    if (weight !== undefined) {
      const share = percent(weight, this.total);
      bar.title += this.unit ? `: ${count(weight, this.unit)}, ${share}` : `: ${share}`;
      if (place.width > 0.25) bar.append(element("small", ` ${this.unit ? number(weight) : share}`));
    }
    bar.setAttribute("aria-label", bar.title);
    bar.tabIndex = -1;
    bar.style.cssText = `--row:${place.row};left:${place.left * 100}%;width:${place.width * 100}%`;
    this.places.set(bar, place);
    this.rows = Math.max(this.rows, place.row + 1);
    return this.root.appendChild(bar);
  }

  /** @param {Call} call @param {Place} place */
  callBar(call, place) {
    const isDeadlock = call.isAlarming && (place.width < 0.05 || call.samples.every((sample) => sample.isAlarming));
    const kind = `a${isOwn(call.frame) ? ".own" : ""}${isDeadlock ? ".alarm" : ""}`;
    return this.bar(kind, methodOf(call.frame), call.weight, urlWith({ path: pathOf(call) }), place);
  }

  /** Draws a call and all beneath it. @param {Call} first @param {Place} place */
  tree(first, { row, left, width }) {
    const { chain, callees } = chainFrom(first);
    for (const calls of this.folds ? foldRuns(chain) : chain.map((call) => [call])) {
      const place = { row: row++, left, width };
      const [call] = calls;
      if (place.row >= (this.folds ? MOST_ROWS : 4 * MOST_ROWS)) {
        this.bar("a.folded", "⋯ deeper calls", call.weight, urlWith({ path: pathOf(call) }), place);
        return;
      }
      if (calls.length === 1) this.callBar(call, place);
      else this.bar("a.folded", `⋯ ${number(calls.length)} frames of libraries or recursion`, call.weight, urlWith({ path: pathOf(call), frames: "all" }), place);
    }
    this.callees(chain[chain.length - 1], callees, { row, left, width }, 0, 0);
  }

  /**
   * @param {Call} caller @param {Call[]} all @param {Place} place
   * @param {number} skip How many of the widest are left out. @param {number} least How many are drawn however narrow.
   */
  callees(caller, all, { row, left, width }, skip, least) {
    const callees = all.slice(skip);
    const whole = skip > 0 ? callees.reduce((sum, call) => sum + call.weight, 0) : caller.weight;
    const drawn = [];
    const rest = { calls: 0, weight: 0, skip: 0 };
    for (const [rank, call] of callees.entries()) {
      const isWide = (call.weight / whole) * width >= NARROWEST;
      const isOnlyOne = callees.length === rank + 1 && rest.calls === 0 && width >= NARROWEST * 4;
      if (isWide || isOnlyOne || rank < least || (call.isAlarming && this.spareBars-- > 0)) {
        drawn.push(call);
        continue;
      }
      if (rest.calls++ === 0) rest.skip = skip + rank;
      rest.weight += call.weight;
    }
    const weights = drawn.map((call) => call.weight).concat(rest.calls > 0 ? [rest.weight] : []);
    const widths = weights.map((weight) => Math.max(NARROWEST, (weight / whole) * width));
    const scale = Math.min(1, width / widths.reduce((sum, each) => sum + each, 0));
    for (const [index, wanted] of widths.entries()) {
      const place = { row, left, width: wanted * scale };
      if (index < drawn.length) this.tree(drawn[index], place);
      else this.bar("a.folded", `⋯ ${count(rest.calls, "narrow call")}`, rest.weight, urlWith({ path: pathOf(caller), skip: rest.skip || undefined }), place);
      left += place.width;
    }
  }

  /** The bar that an arrow key leads to. @param {HTMLElement} from @param {string} key */
  neighbour(from, key) {
    const at = this.places.get(from);
    const [down, right] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[key] ?? [];
    if (!at || down === undefined) return undefined;
    const row = [...this.places].filter(([, place]) => place.row === at.row + down);
    if (right) return row[row.findIndex(([bar]) => bar === from) + right]?.[0];
    return row.find(([, place]) => place.left + place.width > at.left + 1e-9 && place.left < at.left + at.width - 1e-9)?.[0];
  }
}

/**
 * The graph, zoomed to the URL's path.
 * @param {Sample[]} samples @param {number} total The weight that is 100%.
 * @param {string} [unit] What a weight counts. Without one, only shares are shown.
 */
export function flameGraph(samples, total, unit) {
  const path = parsePath(setting("path"));
  const inFocus = path ? samples.filter(({ stack }) => path.isOnPath(stack)) : samples;
  if (inFocus.length === 0) return element("p.panel.note", "No stack matches.");

  const flame = new Flame(total, unit);
  const fullRow = () => ({ row: flame.rows, left: 0, width: 1 });
  let focusBar = flame.bar("a", unit ? `all ${unit}s` : "all", callOf(samples, 0).weight, urlWith({ path: undefined }), fullRow());
  const focus = callOf(inFocus, path?.frames.length ?? 0);
  const hidden = focus.depth - 1 - CALLERS_SHOWN;
  for (let depth = Math.max(1, hidden); path && depth < focus.depth; depth++) {
    const name = depth === hidden && hidden > 1 ? `⋯ ${count(hidden, "caller")}` : methodOf(path.frames[depth - 1]);
    flame.bar("a.caller", name, undefined, urlWith({ path: `${path.stack}.${depth}` }), fullRow());
  }
  if (path) focusBar = flame.callBar(focus, fullRow());
  const callees = calleesOf(focus);
  const skip = Math.min(Math.max(0, Math.floor(Number(setting("skip")) || 0)), callees.length);
  if (skip > 0) flame.bar("a.folded", `⋯ without its ${count(skip, "widest call")}`, undefined, urlWith({}), fullRow());
  flame.callees(focus, callees, fullRow(), skip, ALWAYS_DRAWN);

  focusBar.tabIndex = 0;
  // Whichever bar is chosen, the focus goes to the one that it becomes.
  for (const bar of flame.places.keys()) bar.addEventListener("click", () => (bar.dataset.key = "flame"));
  focusBar.dataset.key = "flame";
  flame.root.style.setProperty("--rows", String(flame.rows));
  useArrowKeys(flame.root, (from, key) => flame.neighbour(from, key));

  const status = element("p.status", focusBar.title);
  const describe = (/** @type {Event} */ event) => (status.textContent = /** @type {Element} */ (event.target).closest("a")?.title ?? focusBar.title);
  flame.root.addEventListener("pointerover", describe);
  flame.root.addEventListener("focusin", describe);
  const unfold = link("a.pill", urlWith({ frames: flame.folds ? "all" : undefined }), "Show every frame");
  const legend = element("p.note", "Callers are above, and the application is orange. Click a bar to zoom, or use the arrow keys and Enter. ", toggle("frames", !flame.folds, unfold));
  return element("div", legend, element("div.panel", flame.root, status));
}
