// The page of a profile: the flame graph, and the methods of the part that is in view.

import { byId, element, percent, section } from "./dom.js";
import { flameGraph } from "./flame.js";
import { parseQuery } from "./query.js";
import { chip, link, onKey, paged, setting, startRouting, toggle, urlWith } from "./route.js";
import { embedded, hasFrame, isOwn, methodOf, parsePath, stacks } from "./stacks.js";

/** @import {Sample} from "./flame.js" */

/** @type {Sample[]} */
const allSamples = embedded.weights.map((/** @type {number} */ weight, /** @type {number} */ stack) => ({ stack, weight }));

/** @param {Sample[]} samples */
const weightOf = (samples) => samples.reduce((sum, sample) => sum + sample.weight, 0);

/** @param {Sample[]} samples */
function methodTable(samples) {
  /** @type {Map<string, {frame: number, self: number, total: number, lastStack: number}>} */
  const methods = new Map();
  for (const { stack, weight } of samples) {
    for (const [depth, frame] of stacks[stack].entries()) {
      const entry = methods.get(methodOf(frame)) ?? { frame, self: 0, total: 0, lastStack: -1 };
      methods.set(methodOf(frame), entry);
      if (depth === 0) entry.self += weight;
      // A recursive method counts once for each stack.
      if (entry.lastStack !== stack) entry.total += weight;
      entry.lastStack = stack;
    }
  }
  const order = setting("sort") === "total" ? "total" : "self";
  const ranked = [...methods.values()].sort((a, b) => b[order] - a[order] || b.total - a.total);
  const heading = (/** @type {string} */ name) => toggle(name, name === order, link("a", urlWith({ sort: name }), name));
  const table = element("div.panel.table.methods", element("div.head", heading("self"), heading("total"), element("span", "method")));
  const whole = weightOf(allSamples);
  return paged(table, "methods", ranked, 20, ({ frame, self, total }) => {
    const name = link(isOwn(frame) ? "a.code.own" : "a.code", urlWith({ method: methodOf(frame) }), methodOf(frame));
    return element("div", element("span", percent(self, whole)), element("span", percent(total, whole)), name);
  });
}

function drawProfile() {
  const [query, method, path] = [setting("q"), setting("method"), parsePath(setting("path"))];
  const terms = parseQuery(query ?? "");
  const hasMethod = hasFrame((frame) => methodOf(frame) === method);
  const found = allSamples.filter(({ stack }) => (!method || hasMethod(stack)) && terms.every((term) => term.isInStack(stack) !== term.excludes));
  const inView = found.filter(({ stack }) => path?.isOnPath(stack) ?? true);
  const [part, whole] = [weightOf(inView), weightOf(allSamples)];
  byId("matches").textContent = part === whole ? "" : `${percent(part, whole)} of the time`;
  return [
    element("p.chips", query && chip("q", `search: ${query}`), method && chip("method", `in ${method}`), path && chip("path", path.label)),
    flameGraph(found, whole),
    inView.length > 0 && section("Methods", "Shares of the whole profile. Self is the time in the method's own code.", methodTable(inView)),
  ];
}

onKey("/", () => byId("search").focus());
startRouting(drawProfile);
