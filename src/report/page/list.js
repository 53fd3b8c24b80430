// The list of threads, in which those with the same state and stack are one row.

import { copyButton, count, element, groupBy, number } from "./dom.js";
import { hasStack } from "./dumps.js";
import { cpuText, markBadges, placeOf, poolLabel, stateBadge, threadLink } from "./links.js";
import { poolName, poolsOf } from "./pools.js";
import { foldable, link, paged, setting, toggle, urlWith } from "./route.js";
import { idsOf, trace, traceText } from "./trace.js";

/** @import {Thread} from "./dumps.js" */

const FIRST_GROUPS = 60;
const FIRST_MEMBERS = 3;
const POOLS_NAMED = 3;
/** A list with no more rows than this shows their stacks at once. */
const OPEN_UP_TO = 3;

/** Causes come first, then work, and then what is idle. @param {Thread} thread */
function urgency(thread) {
  if (thread.isDeadlocked) return 4;
  if (thread.blocks) return 3;
  if (!hasStack(thread)) return 0;
  return thread.isIdle ? 1 : 2;
}

/** @param {Thread[]} threads */
function groupsOf(threads) {
  // The time since the dump before says more than that of a whole life, where it is known.
  const isRecent = threads.some((thread) => thread.used >= 0);
  const groups = [];
  for (const sameStack of groupBy(threads, (thread) => thread.stack).values()) {
    const parts = sameStack.length === 1 ? [sameStack] : groupBy(sameStack, (thread) => thread.state + thread.cut).values();
    for (const members of parts) {
      const group = { members, urgency: 0, cpu: -1 };
      for (const thread of members) {
        const cpu = isRecent ? thread.used : thread.cpu;
        group.urgency = Math.max(group.urgency, urgency(thread));
        if (cpu >= 0) group.cpu = Math.max(group.cpu, 0) + cpu;
      }
      groups.push(group);
    }
  }
  return { groups, isRecent };
}

/** @param {Thread[]} members */
function namesOf(members) {
  const pools = poolsOf(members);
  const named = pools.slice(0, POOLS_NAMED);
  const others = members.length - named.reduce((sum, pool) => sum + pool.length, 0);
  const urlFor = (/** @type {string | undefined} */ pool) => urlWith({ stack: members[0].stack, state: members[0].state, ...(pool && { pool }) });
  const links = named.map((pool) => (pool.length === 1 ? threadLink(pool[0]) : link("a", urlFor(poolName(pool)), poolLabel(pool))));
  if (others > 0) links.push(link("a", urlFor(undefined), `${number(others)} more`));
  return element("span", ...links.flatMap((each) => [", ", each]).slice(1));
}

/** @param {Thread} thread */
function memberRow(thread) {
  const cpu = thread.cpu >= 0 && `CPU ${cpuText(thread.cpu)}${thread.used >= 0 ? ` (+${cpuText(thread.used)})` : ""}`;
  return element("div.member", threadLink(thread), ...markBadges([thread]), " ", element("span.note", [idsOf(thread), cpu].filter(Boolean).join(", ")));
}

/** @param {Thread[]} members @param {string} key */
function groupBody(members, key) {
  const ranked = [...members].sort((a, b) => (setting("sort") === "cpu" ? b.used - a.used || b.cpu - a.cpu : urgency(b) - urgency(a)));
  const text = () => (members.length > 1 ? `${count(members.length, "thread")}, ${namesOf(members).textContent}, such as\n` : "") + traceText(ranked[0]);
  return element("div.body", copyButton("Copy stack", text), paged(element("div"), `${key}.members`, ranked, FIRST_MEMBERS, memberRow), trace(members, key));
}

/** @param {Thread[]} threads */
export function threadList(threads) {
  if (threads.length === 0) return [element("p.panel.note", "No thread of this dump matches.")];
  const { groups, isRecent } = groupsOf(threads);
  const order = setting("sort");
  if (order === "cpu") groups.sort((a, b) => b.cpu - a.cpu);
  else groups.sort((a, b) => (order === "count" ? 0 : b.urgency - a.urgency) || b.members.length - a.members.length);

  /** @param {string | undefined} sort @param {string} label */
  const sortLink = (sort, label) => toggle(`sort-${sort}`, sort === order, link("a", urlWith({ sort }), label));
  const hasCpu = groups.some((group) => group.cpu >= 0);
  const byCpu = hasCpu && sortLink("cpu", isRecent ? "CPU since the dump before" : "CPU time");
  const head = element("p.note.sorting", `${count(groups.length, "row")} of equal state and stack, by`, sortLink(undefined, "urgency"), sortLink("count", "count"), byCpu);
  const rows = paged(element("div.panel.groups"), "groups", groups, FIRST_GROUPS, ({ members, cpu }) => {
    const [first] = members;
    const key = `g${first.life}`;
    const names = element("span.names", namesOf(members), ...markBadges(members));
    const time = element("span.cpu", cpu >= 0 && (isRecent ? "+" : "") + cpuText(cpu));
    const summary = element("summary", element("b.count", number(members.length)), stateBadge(first.state), names, placeOf(first.stack), time);
    return foldable(key, groups.length <= OPEN_UP_TO, summary, () => groupBody(members, key));
  });
  return [head, rows];
}
