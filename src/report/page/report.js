// The page of an analysis: its tabs, the choice of a dump, and which view the URL asks for.

import { blockingSection } from "./blocking.js";
import { poolSection } from "./census.js";
import { append, byId, count, element, groupBy, number } from "./dom.js";
import { currentDump, dumpSetting, hasStack, rawDumps, threadsOf } from "./dumps.js";
import { Choice } from "./filters.js";
import { findingCards } from "./findings.js";
import { flameGraph } from "./flame.js";
import { threadList } from "./list.js";
import { go, link, onKey, setting, startRouting, toggle, urlOf, urlWith } from "./route.js";
import { threadView } from "./thread.js";

const dumpMenu = /** @type {HTMLSelectElement} */ (byId("dump"));
const subject = document.title;

/** @param {string} view */
const tabUrl = (view) => (setting("view") === "thread" ? urlOf({ view, dump: setting("dump") }) : urlWith({ view }));

/** @param {number} dump */
function showDump(dump) {
  if (dump in rawDumps) go(urlWith({ dump: dumpSetting(dump) }), scrollY);
}

/** @param {string} view */
function drawTabs(view) {
  const tabs = byId("tabs");
  tabs.replaceChildren();
  append(
    tabs,
    toggle("overview", view === "overview", link("a", urlOf({ dump: setting("dump") }), "Overview")),
    toggle("threads", view.startsWith("thread"), link("a", tabUrl("threads"), "Threads")),
    toggle("graph", view === "flame", link("a", tabUrl("flame"), "Flame graph")),
  );
  dumpMenu.selectedIndex = currentDump();
}

/** @param {Choice} choice */
function flameView(choice) {
  const threads = choice.without("path");
  const samples = [];
  for (const [stack, alike] of groupBy(threads, (thread) => thread.stack)) {
    if (hasStack(alike[0])) samples.push({ stack, weight: alike.length, isAlarming: alike.some((thread) => thread.isDeadlocked) });
  }
  const bare = choice.threads.filter((thread) => !hasStack(thread)).length;
  const cut = choice.threads.filter((thread) => thread.cut).length;
  const notes = [bare > 0 && `Not drawn: ${count(bare, "thread")} without a stack.`, cut > 0 && `The outermost frames of ${count(cut, "cut stack")} are missing.`];
  const list = link("a.pill.primary", urlWith({ view: "threads" }), `List ${choice.threads.length === 1 ? "this thread" : `these ${count(choice.threads.length, "thread")}`}`);
  return [element("p.chips", list, element("span.note", notes.filter(Boolean).join(" "))), flameGraph(samples, threads.filter(hasStack).length, "thread")];
}

function drawReport() {
  const asked = setting("view") ?? "";
  const view = ["threads", "thread", "flame"].includes(asked) ? asked : "overview";
  drawTabs(view);
  document.title = view === "overview" ? subject : `${view} · ${subject}`;
  byId("summary").hidden = view !== "overview";
  byId("finder").hidden = view === "overview" || view === "thread";
  const dump = rawDumps[currentDump()];
  const gaps = dump.gaps.map((gap) => element("p.warning", gap));
  if (view === "overview") {
    byId("findings").replaceChildren(findingCards());
    const isEarlier = currentDump() < rawDumps.length - 1;
    const reminder = isEarlier && element("p.warning", `The findings are of all dumps. What follows is dump ${dump.number}.`);
    return [reminder, ...(isEarlier ? gaps : []), blockingSection(), poolSection()];
  }
  if (view === "thread") return [...gaps, ...threadView(Number(setting("thread")))];

  const all = threadsOf(currentDump());
  const choice = new Choice(all);
  byId("matches").textContent = (choice.filters.size > 0 ? `${number(choice.threads.length)} of ` : "") + count(all.length, "thread");
  return [choice.switches(), choice.chips(), ...gaps, ...(view === "flame" ? flameView(choice) : threadList(choice.threads))];
}

for (const { number: ordinal, time, rows } of rawDumps) {
  dumpMenu.add(new Option([`Dump ${ordinal} of ${rawDumps[rawDumps.length - 1].number}`, time?.slice(11), count(rows.length, "thread")].filter(Boolean).join(", ")));
}
dumpMenu.hidden = rawDumps.length === 1;
dumpMenu.addEventListener("change", () => showDump(dumpMenu.selectedIndex));
onKey("[", () => showDump(currentDump() - 1));
onKey("]", () => showDump(currentDump() + 1));
onKey("/", () => {
  if (byId("finder").hidden) go(tabUrl("threads"), 0);
  byId("search").focus();
});
startRouting(drawReport);
