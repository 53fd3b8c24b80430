// The table of pools: the states of their threads, and their sizes from dump to dump.

import { cached, count, element, largestFirst, number, section } from "./dom.js";
import { MARKS, currentDump, isLeftOut, rawDumps, threadsOf } from "./dumps.js";
import { stateName } from "./filters.js";
import { listUrl } from "./links.js";
import { poolKey, poolName, poolsOf } from "./pools.js";
import { link, paged } from "./route.js";

/** @import {Thread} from "./dumps.js" */

const FIRST_POOLS = 8;
const EARLIER_DUMPS = 3;

/** Among pools of one size, those that have work come first. */
const poolsIn = cached((dump) => {
  const pools = poolsOf(threadsOf(dump)).map((pool) => ({ pool, rank: 2 * pool.length + Number(pool.some(MARKS.active)) }));
  return pools.sort((a, b) => b.rank - a.rank).map(({ pool }) => pool);
});
/** These say more than a thread's state. */
const TELLING_MARKS = ["deadlocked", "idle", "stackless"];
/** @param {Thread} thread */
const tellingMark = (thread) => TELLING_MARKS.find((mark) => MARKS[mark](thread));
const poolSizes = cached((dump) => {
  /** @type {Map<string, number>} */
  const sizes = new Map();
  for (const [, name] of rawDumps[dump].rows) sizes.set(poolKey(name), (sizes.get(poolKey(name)) ?? 0) + 1);
  return sizes;
});

/** @param {Thread[]} threads @param {number} largest The size of the largest pool. */
function poolRow(threads, largest) {
  const pool = poolName(threads);
  const key = poolKey(threads[0].name);
  const sizes = element("span.sizes");
  for (let dump = Math.max(0, currentDump() - EARLIER_DUMPS); dump < currentDump(); dump++) {
    const isUnknown = isLeftOut(threads[0].life, dump);
    const size = isUnknown ? element("span", "?") : link("a.note", listUrl({ pool: key }, dump), number(poolSizes(dump).get(key) ?? 0));
    size.title = isUnknown ? `Dump ${rawDumps[dump].number} leaves out virtual threads` : `In dump ${rawDumps[dump].number}`;
    sizes.append(size, " → ");
  }
  sizes.append(element("b", number(threads.length)));

  const not = threads.some(MARKS.deadlocked) ? "deadlocked" : undefined;
  const bar = element("span.states");
  for (const alike of largestFirst(threads, (thread) => tellingMark(thread) ?? thread.state)) {
    const [{ state }, mark] = [alike[0], tellingMark(alike[0])];
    const label = `${number(alike.length)} ${mark ?? stateName(state)}`;
    const part = link(`a.${mark ?? state}`, listUrl(mark ? { pool, mark } : { pool, state, mark: "active", not }), label);
    part.style.flexBasis = `${(100 * alike.length) / largest}%`;
    bar.append(part);
  }
  return element("div", link("a", listUrl({ pool }), pool), sizes, bar);
}

export function poolSection() {
  const pools = poolsIn(currentDump());
  if (pools.length === 0) return undefined;
  const table = paged(element("div.panel.table.pools"), "pools", pools, FIRST_POOLS, (pool) => poolRow(pool, pools[0].length));
  return section("Pools", `${count(pools.length, "name")}, apart from their numbers${currentDump() > 0 ? ", with their counts in the dumps before" : ""}.`, table);
}
