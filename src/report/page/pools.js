// Threads whose names differ only in their numbers, folded as `analysis/groups.rs` folds them.

import { cached, largestFirst } from "./dom.js";
import { nameOf } from "./dumps.js";

/** @import {Thread} from "./dumps.js" */

const NUMBER = /\d+|\*/g;

/** What the names of one pool have in common. */
export const poolKey = cached((name) => nameOf({ name }).replace(NUMBER, "*"));

/** Whether a thread has the name of a pool, in which `*` is any number. @param {Thread} thread @param {string} pool */
export function isInPool(thread, pool) {
  const name = nameOf(thread);
  let at = 0;
  for (let index = 0; index < pool.length; index++) {
    if (pool[index] === name[at]) at++;
    else if (pool[index] !== "*" || !isDigit(name[at])) return false;
    else while (isDigit(name[at])) at++;
  }
  return at === name.length;
}

/** @param {string} character */
const isDigit = (character) => character >= "0" && character <= "9";

/** The name of threads that have the same key, with `*` for each number that differs. @param {Thread[]} threads */
export function poolName(threads) {
  let name = nameOf(threads[0]);
  for (const thread of threads) {
    if (isInPool(thread, name)) continue;
    const numbers = nameOf(thread).match(NUMBER) ?? [];
    name = name.replace(NUMBER, (part) => (part === numbers.shift() ? part : "*"));
  }
  return name;
}

/** @param {Thread[]} threads */
export const poolsOf = (threads) => largestFirst(threads, (thread) => poolKey(thread.name));
