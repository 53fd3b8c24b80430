// One thread: who it is, what it did in each dump, and its stack.

import { copyButton, count, element, section } from "./dom.js";
import { behind, currentDump, decodeRow, findings, isLeftOut, lives, nameOf, rawDumps, texts, threadIn, threadsOf } from "./dumps.js";
import { findingUrl } from "./findings.js";
import { cpuText, listUrl, lockLink, markBadges, placeOf, stateBadge, threadLink, threadUrl } from "./links.js";
import { poolKey, poolName } from "./pools.js";
import { link, paged, toggle } from "./route.js";
import { idsOf, trace, traceText } from "./trace.js";

/** @import {Child} from "./dom.js" */
/** @import {Thread} from "./dumps.js" */

const FIRST_DUMPS = 20;

/** @param {number} life @param {(Thread | undefined)[]} past The thread in each dump. @param {string} name */
function historyTable(life, past, name) {
  const head = element("div.head", ...["dump", "state", "CPU used", "where"].map((title) => element("span", title)));
  return paged(element("div.panel.table.history", head), "history", past, Math.max(FIRST_DUMPS, currentDump() + 1), (thread, dump) => {
    const { number, time } = rawDumps[dump];
    const when = toggle(`dump-${dump}`, dump === currentDump(), link("a", threadUrl({ life }, dump), `${number}`, element("span.note", ` ${time?.slice(11) ?? ""}`)));
    if (!thread) return element("div", when, element("span.note", isLeftOut(life, dump) ? "not listed" : "not there"));
    const notes = [past[dump - 1]?.stack === thread.stack && "same stack", nameOf(thread) !== name && `named ${nameOf(thread)}`];
    const where = element("span", placeOf(thread.stack), ...markBadges([thread]), element("span.note", ` ${notes.filter(Boolean).join(", ")}`));
    return element("div", when, stateBadge(thread.state), element("span", thread.used >= 0 && `+${cpuText(thread.used)}`), where);
  });
}

/** @param {Thread} thread */
function factsOf(thread) {
  const facts = element("dl.panel");
  /** @param {string} label @param {Child[]} content */
  const add = (label, ...content) => facts.append(element("dt", label), element("dd", ...content));
  add("Thread", [idsOf(thread), texts[lives[thread.life][2]], thread.isDaemon && "daemon"].filter(Boolean).join(", "));
  if (thread.cpu >= 0) add("CPU time", cpuText(thread.cpu));
  if (thread.stuck > 0) add("Stuck", `It has not moved through ${count(thread.stuck, "dump")}.`);
  if (thread.owner) add("Waits for", threadLink(thread.owner), ", which holds ", lockLink(thread.awaits));
  if (thread.waiters.length > 0) add("Holds up", link("a", listUrl({ behind: thread.life }), count(behind(thread).size, "thread")));
  const pool = threadsOf(currentDump()).filter((other) => poolKey(other.name) === poolKey(thread.name));
  if (pool.length > 1) add("Pool", link("a", listUrl({ pool: poolName(pool) }), `${poolName(pool)}, ${count(pool.length, "thread")}`));
  for (const [index, finding] of findings.entries()) {
    if (finding.lives.includes(thread.life)) add(finding.label, link("a", findingUrl(index), finding.title));
  }
  return facts;
}

/** @param {number} life */
export function threadView(life) {
  // Decoding one row of each dump is far quicker than decoding them all.
  const past = rawDumps.map(({ rows }) => {
    const row = rows.find((each) => each[0] === life);
    return row && decodeRow(row);
  });
  const thread = threadIn(life, currentDump());
  const known = thread ?? past.find(Boolean);
  if (!known) return [element("p.panel.note", "This report has no such thread.")];
  past[currentDump()] = thread;
  return [
    element("h2.name", nameOf(known), " ", ...(thread ? [stateBadge(thread.state), ...markBadges([thread])] : [])),
    thread ? factsOf(thread) : element("p.panel.note", isLeftOut(life, currentDump()) ? "This dump leaves out virtual threads." : "It is not in this dump."),
    past.length > 1 && section("History", "Choose a dump for its stack then.", historyTable(life, past, nameOf(known))),
    thread && section("Stack", "A frame or a lock leads to all threads that have it.", element("div.panel.body", copyButton("Copy stack", () => traceText(thread)), trace([thread], "stack"))),
  ];
}
