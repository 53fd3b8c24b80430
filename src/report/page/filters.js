// The filters of the list and of the flame graph. All that are in the URL apply, and each one shows.

import { cached, element, groupBy, number } from "./dom.js";
import { MARKS, behind, currentDump, findings, lives, nameOf, texts, threadIn } from "./dumps.js";
import { isInPool } from "./pools.js";
import { parseQuery } from "./query.js";
import { chip, link, setting, toggle, urlOf, urlWith } from "./route.js";
import { frameText, hasFrame, parsePath } from "./stacks.js";

/** @import {Thread} from "./dumps.js" */
/** @typedef {{label: string, test: (thread: Thread) => boolean}} Filter */

const STATES = ["RUNNABLE", "BLOCKED", "WAITING", "TIMED_WAITING", "NEW", "TERMINATED", "NO_STATE"];

/** @param {string} state */
export const stateName = (state) => (state === "NO_STATE" ? "no state" : state);

/** @param {import("./query.js").Term} term @returns {Filter["test"]} */
function termTest({ word, isQuoted, isIn, isInStack }) {
  if (!isQuoted && STATES.includes(word)) return (thread) => thread.state === word;
  // Quotes around a whole name mean that name, and not the longer ones that contain it.
  if (isQuoted && texts.includes(word)) return (thread) => texts[thread.name] === word;
  const state = word.toUpperCase();
  const id = /^#\d+$/.test(word) ? Number(word.slice(1)) : NaN;
  const nid = Number(word.replace(/^nid=/, ""));
  if (!Number.isNaN(id)) return (thread) => lives[thread.life][0] === id || texts[thread.name].endsWith(word);
  return (thread) =>
    isInStack(thread.stack) || isIn(texts[thread.name]) || thread.state === state || lives[thread.life][1] === nid || thread.locks.some(([, lock]) => isIn(texts[lock]));
}

/** Each makes a filter of its setting, or nothing if the value means nothing. @type {Record<string, (value: string) => Filter | undefined>} */
const FILTERS = {
  finding(value) {
    const finding = findings[Number(value) - 1];
    const members = new Set(finding?.lives);
    return finding && { label: `finding ${value}: ${finding.label}`, test: (thread) => members.has(thread.life) };
  },
  pool: (value) => ({ label: `named ${value}`, test: (thread) => isInPool(thread, value) }),
  stack: (value) => ({ label: "with one stack", test: (thread) => thread.stack === Number(value) }),
  lock(value) {
    const isIt = cached((lock) => texts[lock] === value);
    return { label: `holding or awaiting ${value}`, test: (thread) => thread.locks.some(([, lock]) => isIt(lock)) };
  },
  awaits: (value) => ({ label: `waiting for ${value}`, test: (thread) => texts[thread.awaits] === value }),
  behind(value) {
    const owner = threadIn(Number(value), currentDump());
    const waiters = owner ? behind(owner) : new Set();
    return { label: `behind ${owner ? nameOf(owner) : "a thread that is not in this dump"}`, test: (thread) => waiters.has(thread) };
  },
  frame(value) {
    const hasIt = hasFrame((frame) => frameText(frame) === value);
    return { label: `at ${value}`, test: (thread) => hasIt(thread.stack) };
  },
  path(value) {
    const path = parsePath(value);
    return path && { label: path.label, test: (thread) => path.isOnPath(thread.stack) };
  },
  state(value) {
    const states = value.split(" ");
    return { label: states.map(stateName).join(" or "), test: (thread) => states.includes(thread.state) };
  },
  mark: (value) => (Object.hasOwn(MARKS, value) ? { label: value, test: MARKS[value] } : undefined),
  not: (value) => (Object.hasOwn(MARKS, value) ? { label: `not ${value}`, test: (thread) => !MARKS[value](thread) } : undefined),
  q(value) {
    const terms = parseQuery(value).map((term) => ({ excludes: term.excludes, test: termTest(term) }));
    return { label: `search: ${value}`, test: (thread) => terms.every(({ excludes, test }) => test(thread) !== excludes) };
  },
};

/** The threads of a dump that the URL asks for. */
export class Choice {
  /** @type {Map<string, Filter>} */
  filters = new Map();
  /** The threads that only one filter keeps out, by its name. @type {Map<string, Thread[]>} */
  nearMisses = new Map();
  /** @type {Thread[]} */
  threads = [];

  /** @param {Thread[]} all */
  constructor(all) {
    for (const [name, make] of Object.entries(FILTERS)) {
      const value = setting(name);
      const filter = value && make(value);
      if (!filter) continue;
      this.filters.set(name, filter);
      this.nearMisses.set(name, []);
    }
    const filters = [...this.filters];
    for (const thread of all) {
      const failed = filters.filter(([, filter]) => !filter.test(thread));
      if (failed.length === 0) this.threads.push(thread);
      else if (failed.length === 1) this.nearMisses.get(failed[0][0])?.push(thread);
    }
  }

  /** The threads that there would be without one filter. @param {string} name */
  without(name) {
    return this.threads.concat(this.nearMisses.get(name) ?? []);
  }

  /** A switch for each state and mark, with the number of threads that it stands for. */
  switches() {
    const bar = element("p.chips");
    const chosen = setting("state")?.split(" ") ?? [];
    const byState = groupBy(this.without("state"), (thread) => thread.state);
    for (const state of STATES.filter((each) => byState.has(each) || chosen.includes(each))) {
      const isOn = chosen.includes(state);
      const next = isOn ? chosen.filter((other) => other !== state) : [...chosen, state];
      const label = `${number(byState.get(state)?.length ?? 0)} ${stateName(state)}`;
      bar.append(toggle(state, isOn, link(`a.pill.${state}`, urlWith({ state: next.join(" ") || undefined }), label)));
    }
    const unmarked = this.without("mark");
    for (const [mark, test] of Object.entries(MARKS)) {
      const [size, isOn] = [unmarked.filter(test).length, setting("mark") === mark];
      if (size > 0 || isOn) bar.append(toggle(mark, isOn, link(`a.pill.${mark}`, urlWith({ mark: isOn ? undefined : mark }), `${number(size)} ${mark}`)));
    }
    return bar;
  }

  chips() {
    if (this.filters.size === 0) return undefined;
    const chips = [...this.filters].map(([name, filter]) => chip(name, filter.label));
    return element("p.chips", element("span.note", "Only"), ...chips, link("a", urlOf({ view: setting("view"), dump: setting("dump") }), "Clear all"));
  }
}
