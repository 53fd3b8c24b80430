// A stack with its locks, to read and to copy.

import { count, element, groupBy, useArrowKeys } from "./dom.js";
import { lives, nameOf, texts } from "./dumps.js";
import { listUrl, lockLink, threadLink } from "./links.js";
import { link, paged } from "./route.js";
import { frameText, isOwn, stacks } from "./stacks.js";

/** @import {Thread} from "./dumps.js" */

const FIRST_FRAMES = 150;
/** Where the threads of a group have more locks at one frame, those are only counted. */
const LOCKS_NAMED = 3;

/** The ids of a thread as a dump and `top -H` show them. @param {{life: number}} thread */
export function idsOf({ life }) {
  const [id, nid] = lives[life];
  return [id !== null && `#${id}`, nid !== null && `nid ${nid} (0x${nid.toString(16)})`].filter(Boolean).join(", ");
}

/** The lines about the locks of some threads, by the depth of their frame. @param {Thread[]} threads */
function lockLines(threads) {
  const uses = [];
  for (const thread of threads) {
    for (const [verb, lock, depth] of thread.locks) uses.push({ thread, verb, lock, depth });
  }
  const byDepth = groupBy(uses, (use) => use.depth);
  return (/** @type {number} */ depth) => {
    const lines = [];
    for (const [verb, alike] of groupBy(byDepth.get(depth) ?? [], (use) => use.verb)) {
      const byLock = groupBy(alike, (use) => use.lock);
      if (threads.length > 1 && byLock.size > LOCKS_NAMED) {
        lines.push(element("div.lock", `${texts[verb]} one of ${count(byLock.size, "lock")}; each thread shows its own`));
        continue;
      }
      for (const [lock, users] of byLock) lines.push(lockLine(verb, lock, [...new Set(users.map((use) => use.thread))], threads.length));
    }
    return lines;
  };
}

/** @param {number} verb @param {number} lock @param {Thread[]} users @param {number} groupSize */
function lockLine(verb, lock, users, groupSize) {
  const [thread] = users;
  const line = element("div.lock", `${texts[verb]} `, lockLink(lock), users.length < groupSize && ` (${count(users.length, "thread")})`);
  if (thread.awaits === lock && thread.owner) line.append(", held by ", threadLink(thread.owner));
  const waiters = thread.waiters.filter((waiter) => waiter.awaits === lock).length;
  if (waiters > 0) line.append(", wanted by ", link("a", listUrl({ awaits: texts[lock] }), count(waiters, "thread")));
  return line;
}

/** The stack that these threads share. @param {Thread[]} threads @param {string} key */
export function trace(threads, key) {
  const frames = stacks[threads[0].stack];
  const locksAt = lockLines(threads);
  const lines = paged(element("div"), `${key}.frames`, frames, FIRST_FRAMES, (frame, depth) => {
    const call = link(isOwn(frame) ? "a.frame.own" : "a.frame", listUrl({ frame: frameText(frame) }), frameText(frame));
    call.tabIndex = depth === 0 ? 0 : -1;
    return element("div", element("div.call", "at ", call), ...locksAt(depth));
  });
  useArrowKeys(lines, (from, pressed) => {
    const calls = /** @type {HTMLElement[]} */ ([...lines.querySelectorAll(".frame")]);
    const step = { ArrowUp: -1, ArrowDown: 1 }[pressed];
    return step && calls.includes(from) ? calls[calls.indexOf(from) + step] : undefined;
  });
  const { cut } = threads[0];
  return element("div.trace", frames.length === 0 && element("div", "The dump has no frames for this."), lines, cut && element("div.warning", cut), ...locksAt(-1));
}

/** A thread as text for a ticket or a chat. @param {Thread} thread */
export function traceText(thread) {
  const lines = [`"${nameOf(thread)}" ${idsOf(thread)} ${thread.state}`];
  const byDepth = groupBy(thread.locks, ([, , depth]) => depth);
  const addLocks = (/** @type {number} */ depth) => {
    for (const [verb, lock] of byDepth.get(depth) ?? []) lines.push(`\t- ${texts[verb]} ${texts[lock]}`);
  };
  for (const [depth, frame] of stacks[thread.stack].entries()) {
    lines.push(`\tat ${frameText(frame)}`);
    addLocks(depth);
  }
  if (thread.cut) lines.push(`\t... ${thread.cut}`);
  addLocks(-1);
  return `${lines.join("\n")}\n`;
}
