// The ways in which threads are named, each of which leads to them.

import { element, number } from "./dom.js";
import { MARKS, currentDump, dumpSetting, nameOf, places, texts } from "./dumps.js";
import { stateName } from "./filters.js";
import { poolName } from "./pools.js";
import { link, urlOf } from "./route.js";
import { frameText, isOwn, methodOf, withoutPackage } from "./stacks.js";

/** @import {Thread} from "./dumps.js" */
/** @import {Settings} from "./route.js" */

const BADGES = ["deadlocked", "blocker", "stuck", "idle", "virtual", "cut"];

/** The list of the threads that pass these filters and no others. @param {Settings} filters */
export const listUrl = (filters, dump = currentDump()) => urlOf({ view: "threads", dump: dumpSetting(dump), ...filters });
/** @param {{life: number}} thread */
export const threadUrl = ({ life }, dump = currentDump()) => urlOf({ view: "thread", dump: dumpSetting(dump), thread: life });

/** @param {Thread} thread */
export const threadLink = (thread) => link("a", threadUrl(thread), nameOf(thread));
/** @param {number} lock */
export const lockLink = (lock) => link("a", listUrl({ lock: texts[lock] }), texts[lock]);

/** Threads with the same pool key, as in `http-exec-* ×40`. @param {Thread[]} pool */
export const poolLabel = (pool) => (pool.length === 1 ? nameOf(pool[0]) : `${poolName(pool)} ×${number(pool.length)}`);

/** @param {string} state */
export const stateBadge = (state) => element(`b.state.${state}`, stateName(state));

/** The marks of some threads, each with a number unless all have it. @param {Thread[]} threads */
export function markBadges(threads, wanted = BADGES) {
  const badges = [];
  for (const mark of wanted) {
    const size = threads.filter(MARKS[mark]).length;
    if (size > 0) badges.push(" ", element(`b.mark.${mark}`, size === threads.length ? mark : `${number(size)} ${mark}`));
  }
  return badges;
}

/** Where a stack is, in few characters. @param {number} stack */
export function placeOf(stack) {
  const frame = places[stack];
  if (frame < 0) return element("code", "no stack");
  const line = /:\d+(?=\)$)/.exec(frameText(frame))?.[0];
  const place = element(isOwn(frame) ? "code.own" : "code", withoutPackage(methodOf(frame)), line);
  place.title = frameText(frame);
  return place;
}

/** @param {number} millis */
export const cpuText = (millis) => (millis >= 1000 ? `${(millis / 1000).toFixed(2)} s` : `${millis.toFixed(millis >= 10 || millis < 0.05 ? 0 : 1)} ms`);
