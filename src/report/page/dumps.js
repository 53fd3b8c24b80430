// The dumps and their threads, as `html/dumps.rs` has written them. A dump is decoded when it is first shown.

import { cached, groupBy } from "./dom.js";
import { setting } from "./route.js";
import { embedded, stacks } from "./stacks.js";

/** @typedef {[verb: number, lock: number, depth: number]} Lock The depth is -1 if it is under no frame. */
/**
 * @typedef {[life: number, name: number, stack: number, state: number, flags: number, stuck: number, cpu: number,
 *            used: number, owner: number, awaits: number, cut: number, locks: Lock[]]} Row
 */
/** @typedef {{number: number, time: string | null, gaps: string[], listsVirtual: boolean, rows: Row[]}} RawDump */
/** @typedef {ReturnType<typeof decodeRow> & {owner?: Thread, waiters: Thread[], blocks: boolean}} Thread */
/** @typedef {{label: string, isProblem: boolean, title: string, details: string[], next: string | null, dump: number, lives: number[]}} Finding */

/** Names, states and locks. The first is empty. @type {string[]} */
export const texts = embedded.texts;
/** What a thread keeps from dump to dump. @type {[id: number | null, nid: number | null, kind: number][]} */
export const lives = embedded.lives;
/** @type {RawDump[]} */
export const rawDumps = embedded.dumps;
/** @type {Finding[]} */
export const findings = embedded.findings;
/** The frame that says best where each stack is, or -1. @type {number[]} */
export const places = embedded.places;

const FLAGS = { idle: 1, deadlock: 2, daemon: 4 };
/** Most threads have no waiters, and share this. @type {any[]} */
const NOBODY = [];

/** CPU times are in milliseconds, and negative if unknown. @param {Row} row */
export function decodeRow([life, name, stack, state, flags, stuck, cpu, used, ownerIndex, awaits, cut, locks]) {
  return {
    life, name, stack, stuck, ownerIndex, awaits, locks,
    cpu: cpu / 100,
    used: used / 100,
    state: texts[state] || "NO_STATE",
    cut: texts[cut],
    isIdle: (flags & (FLAGS.idle | FLAGS.deadlock)) === FLAGS.idle && stuck === 0,
    isDeadlocked: (flags & FLAGS.deadlock) > 0,
    isDaemon: (flags & FLAGS.daemon) > 0,
    /** @type {any} */
    owner: undefined,
    waiters: NOBODY,
    blocks: false,
  };
}

export const threadsOf = cached((dump) => {
  /** @type {Thread[]} */
  const threads = rawDumps[dump].rows.map(decodeRow);
  const waiting = threads.filter((thread) => thread.ownerIndex >= 0);
  for (const [index, waiters] of groupBy(waiting, (thread) => thread.ownerIndex)) {
    threads[index].waiters = waiters;
    threads[index].blocks = waiters.some((waiter) => !waiter.isIdle);
    for (const waiter of waiters) waiter.owner = threads[index];
  }
  // To sleep while others wait is not to be idle.
  for (const thread of threads) thread.isIdle &&= !thread.blocks;
  return threads;
});

const threadsByLife = cached((dump) => {
  /** @type {(Thread | undefined)[]} */
  const found = Array.from({ length: lives.length });
  for (const thread of threadsOf(dump)) found[thread.life] = thread;
  return found;
});

/** @param {number} life @param {number} dump */
export const threadIn = (life, dump) => threadsByLife(dump)[life];

/** The index of the dump that has this number, or else of the last. @param {number} wanted */
export function dumpNumbered(wanted) {
  const index = rawDumps.findIndex((dump) => dump.number === wanted);
  return index < 0 ? rawDumps.length - 1 : index;
}

export const currentDump = () => dumpNumbered(Number(setting("dump")));
/** What a URL says for a dump. @param {number} dump */
export const dumpSetting = (dump) => (dump === rawDumps.length - 1 ? undefined : rawDumps[dump].number);

/** @param {{name: number}} thread */
export const nameOf = (thread) => texts[thread.name] || "(unnamed)";

/** Without a stack, nothing shows whether a thread is idle. @param {Thread} thread */
export const hasStack = (thread) => stacks[thread.stack].length > 0;

/** @param {number} life */
const isVirtual = (life) => texts[lives[life][2]] === "virtual";
/** Whether a thread's absence from a dump means nothing, as in a bundle's first dumps. @param {number} life @param {number} dump */
export const isLeftOut = (life, dump) => isVirtual(life) && !rawDumps[dump].listsVirtual;

/** Everyone who waits for a thread, directly or through others. @param {Thread} start */
export function behind(start) {
  const all = new Set([start]);
  for (const thread of all) {
    for (const waiter of thread.waiters) all.add(waiter);
  }
  all.delete(start);
  return all;
}

/** What is worth knowing about a thread beside its state, the worst first. @type {Record<string, (thread: Thread) => boolean>} */
export const MARKS = {
  deadlocked: (thread) => thread.isDeadlocked,
  blocker: (thread) => thread.blocks,
  stuck: (thread) => thread.stuck > 0,
  active: (thread) => !thread.isIdle && hasStack(thread),
  idle: (thread) => thread.isIdle && hasStack(thread),
  stackless: (thread) => !hasStack(thread),
  virtual: (thread) => isVirtual(thread.life),
  cut: (thread) => thread.cut !== "",
};
