// The findings, with a link on each thread, pool, lock and frame that their words name.

import { cached, copyButton, count, element, groupBy } from "./dom.js";
import { behind, dumpNumbered, findings, nameOf, rawDumps, texts, threadIn, threadsOf } from "./dumps.js";
import { listUrl, threadUrl } from "./links.js";
import { isInPool, poolKey } from "./pools.js";
import { link, paged } from "./route.js";
import { frameText, stacks } from "./stacks.js";

/** @import {Finding} from "./dumps.js" */

const FIRST_FINDINGS = 8;
/** A finding's words name only its largest pools. */
const POOLS_SOUGHT = 40;
const QUOTED = String.raw`"(?<name>[^"]*)"`;
const LOCK = String.raw`(?<lock>(?<!\S)\S+ <[^\s<>]+>|the initialisation of [\w$.]+)`;
const FRAME = String.raw`(?<frame>(?<![^\s(])[^\s(]+\([^()]*\))`;
const AMOUNT = String.raw`\b(?<amount>\d+) (?<more>more )?threads?\b`;

/** An expression for the names of a pool's threads, and of any part of it. @param {string} key */
const poolSource = (key) => key.replace(/[\\^$.+?()[\]{}|]/g, "\\$&").replace(/\*+/g, "[\\d*]+");

const threadsByName = cached((dump) => groupBy(threadsOf(dump), nameOf));
const framesIn = cached((dump) => {
  const frames = new Set();
  for (const stack of new Set(rawDumps[dump].rows.map((row) => row[2]))) {
    for (const frame of stacks[stack]) frames.add(frame);
  }
  return new Set([...frames].map(frameText));
});

/** @param {number} index */
export const findingUrl = (index) => listUrl({ finding: index + 1 }, dumpNumbered(findings[index].dump));

/** Turns the lines of one finding, in their order, into text and links. */
class Linker {
  /** The lock that was named last, whose waiters may come next. */
  lock = "";

  /** @param {number} index */
  constructor(index) {
    this.finding = index + 1;
    this.dump = dumpNumbered(findings[index].dump);
    this.members = findings[index].lives.flatMap((life) => threadIn(life, this.dump) ?? []);
    const pools = [...groupBy(this.members, (thread) => poolKey(thread.name))].sort((a, b) => b[1].length - a[1].length);
    // A bare number is more likely a figure than a name, and an expression has a limited length.
    const keys = pools.slice(0, POOLS_SOUGHT).map(([key]) => key).filter((key) => key !== "*" && key.length < 500);
    const names = keys.sort((a, b) => b.length - a.length).map(poolSource).join("|") || "(?!)";
    const pool = String.raw`(?<![^\s(])(?<pool>${names})(?: ×(?<size>\d+))?(?![^\s,:;)])`;
    this.pattern = new RegExp([QUOTED, LOCK, FRAME, AMOUNT, pool].join("|"), "g");
  }

  /** @param {string} line */
  parts(line) {
    const parts = [];
    let from = 0;
    for (const match of line.matchAll(this.pattern)) {
      const url = this.urlFor(match.groups ?? {});
      if (!url) continue;
      parts.push(line.slice(from, match.index), link("a", url, match[0]));
      from = match.index + match[0].length;
    }
    return [...parts, line.slice(from)];
  }

  /** @param {Record<string, string | undefined>} groups */
  urlFor({ name, lock, frame, amount, more, pool, size }) {
    if (amount) return this.amountUrl(Number(amount), Boolean(more));
    if (lock) {
      this.lock = lock;
      return listUrl({ lock }, this.dump);
    }
    if (frame) {
      // A hot thread may have been seen at the frame in an earlier dump only.
      let dump = this.dump;
      while (dump >= 0 && !framesIn(dump).has(frame)) dump--;
      return dump < 0 ? undefined : listUrl({ frame }, dump);
    }
    if (pool && (size || pool.includes("*"))) return this.poolUrl(pool, Number(size));
    return this.nameUrl(name ?? pool ?? "");
  }

  /**
   * A number of threads is a link if it is that of the finding's own, or of those behind its first.
   * @param {number} amount @param {boolean} isBeside Whether the words say "more".
   */
  amountUrl(amount, isBeside) {
    const [first] = this.members;
    if (!first) return undefined;
    const isCycle = first.isDeadlocked && !isBeside;
    const waiters = [...behind(first)].filter((thread) => !thread.isDeadlocked);
    if (waiters.length === amount && !isCycle) return listUrl({ behind: first.life, not: first.isDeadlocked ? "deadlocked" : undefined }, this.dump);
    return amount === this.members.length ? listUrl({ finding: this.finding }, this.dump) : undefined;
  }

  /** @param {string} name */
  nameUrl(name) {
    const members = this.members.filter((thread) => nameOf(thread) === name);
    const named = members.length > 0 ? members : (threadsByName(this.dump).get(name) ?? []);
    if (named.length <= 1) return named[0] && threadUrl(named[0], this.dump);
    return listUrl({ finding: members.length > 0 ? this.finding : undefined, pool: name }, this.dump);
  }

  /** @param {string} pool @param {number} size */
  poolUrl(pool, size) {
    const members = this.members.filter((thread) => isInPool(thread, pool));
    const waiters = members.filter((thread) => this.lock !== "" && texts[thread.awaits] === this.lock);
    if (waiters.length === size) return listUrl({ pool, awaits: this.lock }, this.dump);
    return listUrl({ finding: size <= members.length ? this.finding : undefined, pool }, this.dump);
  }
}

/** @param {Finding} finding @param {number} index */
function findingCard(finding, index) {
  const linker = new Linker(index);
  const { next, details, label, title } = finding;
  const size = linker.members.length;
  return element(
    finding.isProblem ? "article.finding.problem" : "article.finding",
    element("h3", element("b.severity", finding.isProblem ? "Problem" : "Note"), " ", element("b", label), " ", ...linker.parts(title)),
    ...details.map((line) => element("code", ...linker.parts(line))),
    next !== null && element("code", `next: ${next}`),
    element(
      "p.chips",
      size > 0 && link("a.pill", findingUrl(index), size === 1 ? "Show the thread" : `Show the ${count(size, "thread")}`),
      copyButton("Copy", () => `${[`${label}: ${title}`, ...details].join("\n    ")}\n`),
    ),
  );
}

export const findingCards = () => paged(element("div.findings"), "findings", findings, FIRST_FINDINGS, findingCard);
