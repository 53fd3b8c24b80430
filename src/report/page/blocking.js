// Who blocks whom: each deadlock or blocker, and beside or beneath it the waiters at each of its locks.

import { cached, count, element, largestFirst, section } from "./dom.js";
import { behind, currentDump, nameOf, texts, threadsOf } from "./dumps.js";
import { listUrl, lockLink, markBadges, placeOf, poolLabel, threadUrl } from "./links.js";
import { poolName, poolsOf } from "./pools.js";
import { link, paged } from "./route.js";

/** @import {Thread} from "./dumps.js" */

const FIRST = { pictures: 5, members: 8, locks: 4, waiters: 5 };
/** A longer chain ends in a link to the rest of it. */
const DEEPEST = 2;

/** The ends of all waits, the worst first: cycles, and threads that wait for nobody. */
const rootsOf = cached((dump) => {
  /** @type {Map<Thread, Thread>} */
  const reachedFrom = new Map();
  const roots = [];
  for (const start of threadsOf(dump)) {
    if (!start.blocks) continue;
    const path = [];
    let at = start;
    for (; !reachedFrom.has(at); at = at.owner ?? at) {
      reachedFrom.set(at, start);
      path.push(at);
    }
    if (reachedFrom.get(at) === start && path.includes(at)) roots.push({ members: path.slice(path.indexOf(at)), isCycle: Boolean(at.owner), size: behind(at).size });
  }
  return roots.sort((a, b) => Number(b.isCycle) - Number(a.isCycle) || b.size - a.size);
});

/** @param {Thread[]} threads @param {string} label @param {string} url */
function box(threads, label, url) {
  const [first] = threads;
  const kind = first.isDeadlocked ? "a.box.deadlocked" : first.blocks ? "a.box.blocker" : "a.box";
  const stacks = new Set(threads.map((thread) => thread.stack)).size;
  const badges = markBadges(threads, [first.isDeadlocked ? "deadlocked" : "stuck"]);
  return link(kind, url, element("span", element("b", label), ...badges), stacks === 1 ? placeOf(first.stack) : element("code", count(stacks, "stack")));
}

/** The threads that wait for one lock. @param {Thread[]} waiters @param {Set<Thread>} cycle @param {number} depth */
function queue(waiters, cycle, depth) {
  const { awaits, life } = waiters[0];
  const owners = waiters.filter((waiter) => waiter.blocks);
  const pools = poolsOf(waiters.filter((waiter) => !waiter.blocks));
  const hasOthers = owners.length > 0 || cycle.size > 0;
  const list = paged(element("div.waiters"), `w${life}`, [...owners.map((owner) => [owner]), ...pools], FIRST.waiters, (pool) => {
    if (pool.length === 1) return tree(pool[0], cycle, depth);
    return element("div.tree", box(pool, poolLabel(pool), listUrl({ pool: poolName(pool), awaits: texts[awaits], not: hasOthers ? "blocker" : undefined })));
  });
  return element("div.queue", element("code", lockLink(awaits)), list);
}

/** @param {Thread} thread @param {Set<Thread>} cycle @param {number} depth @returns {HTMLElement} */
function tree(thread, cycle, depth) {
  const own = box([thread], nameOf(thread), threadUrl(thread));
  const waiters = thread.waiters.filter((waiter) => !cycle.has(waiter));
  if (waiters.length === 0) return element("div.tree", own);
  if (depth === DEEPEST) return element("div", own, link("a.note", listUrl({ behind: thread.life }), `${count(behind(thread).size, "more thread")} behind it`));
  const byLock = largestFirst(waiters, (waiter) => waiter.awaits);
  return element("div.tree", own, paged(element("div.queues"), `l${thread.life}`, byLock, FIRST.locks, (alike) => queue(alike, cycle, depth + 1)));
}

/** @param {Thread[]} members */
function cyclePicture(members) {
  const cycle = new Set(members);
  return paged(element("div.picture.cycle"), `c${members[0].life}`, members, FIRST.members, (member, index) => {
    const isLast = index === members.length - 1;
    const wait = element("code.wait", `${isLast ? "↑" : "↓"} waits for `, lockLink(member.awaits), isLast && `, held by ${members.length === 1 ? "itself" : "the first"}`);
    return element("div", tree(member, cycle, 0), wait);
  });
}

export function blockingSection() {
  const roots = rootsOf(currentDump());
  if (roots.length === 0) return undefined;
  const pictures = paged(element("div.panel.blocking"), "blocking", roots, FIRST.pictures, ({ members, isCycle }) =>
    isCycle ? cyclePicture(members) : element("div.picture", tree(members[0], new Set(), 0)),
  );
  return section("Who blocks whom", "Each arrow points at the thread that is waited for. Idle threads that take turns at a lock are left out.", pictures);
}
