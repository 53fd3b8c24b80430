"use strict";
// Text from the JVM only ever goes into textContent and title, never into markup.

/**
 * @typedef {{name: string, pool: string, state: string | null, stack: number, owner?: number,
 *            locks?: [number | null, string][]}} Thread
 * @typedef {{name: string, jdk: boolean, count: number, children: Map<string, Call>, parent?: Call}} Call
 */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{frames: [method: string, location: string, jdk: boolean][], stacks: number[][], threads: Thread[]}} */
const { frames: frameTable, stacks, threads } = JSON.parse(byId("data").textContent ?? "");
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {Element} parent @param {string} tag */
function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

/** @template T, K @param {T[]} items @param {(item: T) => K} key */
function groupBy(items, key) {
  /** @type {Map<K, T[]>} */
  const groups = new Map();
  for (const item of items) groups.get(key(item))?.push(item) ?? groups.set(key(item), [item]);
  return groups;
}

/** @param {number} frame */
const frameText = (frame) => `${frameTable[frame][0]}(${frameTable[frame][1]})`;
/** @param {string} method */
const withoutPackage = (method) => method.split(".").slice(-2).join(".");
/** The innermost frame of the application, or else the innermost. @param {Thread} thread */
const ownFrame = (thread) => stacks[thread.stack].find((frame) => !frameTable[frame][2]) ?? stacks[thread.stack].at(0);

/** @type {Map<number | undefined, Thread[]>} */
const waiters = groupBy(threads, (thread) => thread.owner);
const places = new Map(threads.map((thread, index) => [thread, index]));
/** @param {Thread} thread */
const waitersOf = (thread) => waiters.get(places.get(thread)) ?? [];

// The thread list

const PAGE = 100;
/** @param {Thread} thread */
const urgency = (thread) =>
  waitersOf(thread).length > 0 ? 0 : stacks[thread.stack].length === 0 ? 4 : thread.state === "RUNNABLE" ? 1 : thread.owner === undefined ? 3 : 2;
const ranked = [...threads].sort((a, b) => urgency(a) - urgency(b));

/** @param {Thread} thread @param {boolean} open */
function addRow(thread, open) {
  const row = /** @type {HTMLDetailsElement} */ (add(byId("threads"), "details"));
  const summary = add(row, "summary");
  const frame = ownFrame(thread);
  add(summary, "span", thread.name).title = thread.name;
  add(summary, "b", thread.state ?? "", thread.state ?? "");
  add(summary, "code", frame === undefined ? "" : frameText(frame));
  const fill = () => {
    const body = add(row, "div");
    /** @param {number | null} depth */
    const addLocks = (depth) => thread.locks?.filter(([at]) => at === depth).forEach(([, line]) => add(body, "code", line, "lock"));
    stacks[thread.stack].forEach((each, depth) => {
      add(body, "code", `at ${frameText(each)}`, frameTable[each][2] ? "jdk" : "");
      addLocks(depth);
    });
    addLocks(null);
  };
  row.addEventListener("toggle", fill, { once: true });
  row.open = open;
}

/** @param {Thread[]} list */
function showThreads(list) {
  let shown = 0;
  byId("threads").replaceChildren();
  byId("matches").textContent = list.length === threads.length ? `${list.length}` : `${list.length} of ${threads.length}`;
  const showMore = () => {
    list.slice(shown, (shown += PAGE)).forEach((thread) => addRow(thread, list.length === 1));
    byId("more").hidden = shown >= list.length;
  };
  byId("more").onclick = showMore;
  showMore();
}

/** @param {Thread[]} list */
function jumpTo(list) {
  search.value = "";
  showThreads(list);
  search.scrollIntoView({ behavior: "smooth" });
}

search.addEventListener("input", () => {
  const wanted = search.value.toLowerCase();
  /** @param {string | null} text */
  const has = (text) => (text ?? "").toLowerCase().includes(wanted);
  const inFrame = frameTable.map((_, frame) => has(frameText(frame)));
  const inStack = stacks.map((stack) => stack.some((frame) => inFrame[frame]));
  showThreads(ranked.filter((thread) => has(thread.name) || has(thread.state) || inStack[thread.stack] || thread.locks?.some(([, line]) => has(line))));
});
showThreads(ranked);

for (const [state, list] of [...groupBy(ranked, (thread) => thread.state)].sort((a, b) => b[1].length - a[1].length)) {
  add(byId("states"), "button", `${list.length} ${state ?? "without a state"}`, state ?? "").onclick = () => jumpTo(list);
}

// Who blocks whom: each deadlock or running blocker on the left, and its waiters in columns to the right.

const BOX = { width: 236, height: 44, column: 286, row: 54, left: 44 };
const LIMIT = { columns: 4, waiters: 6, members: 12, pictures: 20 };

/** @param {Element} parent @param {string} tag @param {Record<string, string | number>} attributes */
function draw(parent, tag, attributes, text = "") {
  const shape = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, String(value));
  shape.textContent = text;
  return shape;
}

/** Everyone who waits for these threads, directly or not, and they themselves. @param {Thread[]} start */
function withWaiters(start) {
  const all = new Set(start);
  for (const thread of all) waitersOf(thread).forEach((waiter) => all.add(waiter));
  return [...all];
}

/** The ends of all waits: threads that wait for nobody, and cycles. */
function roots() {
  /** @type {Map<Thread, Thread>} */
  const reachedFrom = new Map();
  const found = [];
  for (const start of threads.filter((thread) => thread.owner !== undefined)) {
    const path = [];
    let at = start;
    for (; !reachedFrom.has(at); at = threads[at.owner ?? places.get(at) ?? 0]) {
      reachedFrom.set(at, start);
      path.push(at);
    }
    if (reachedFrom.get(at) === start && path.includes(at)) found.push(path.slice(path.indexOf(at)));
  }
  const weighed = found.map((members) => ({ members, weight: withWaiters(members).length + (members[0].owner === undefined ? 0 : 1e9) }));
  return weighed.sort((a, b) => b.weight - a.weight).map(({ members }) => members);
}

function drawGraph() {
  const graph = byId("graph");
  let rows = 0;
  let columns = 1;
  /** @param {number} column */
  const left = (column) => BOX.left + column * BOX.column;
  /** @param {number} row */
  const middle = (row) => row * BOX.row + BOX.height / 2 + 1;
  /** @param {string} text @param {number} length */
  const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

  /** @param {Thread[]} list @param {string} label @param {number} column @param {number} row */
  function box(list, label, column, row, className = "") {
    const group = draw(graph, "g", { class: className, transform: `translate(${left(column)} ${row * BOX.row + 1})` });
    const frame = ownFrame(list[0]);
    const count = list.length > 1 ? `${list.length} × ` : "";
    draw(group, "title", {}, count + label);
    draw(group, "rect", { width: BOX.width, height: BOX.height });
    draw(group, "text", { x: 10, y: 18 }, clip(count + label, 27));
    draw(group, "text", { x: 10, y: 35 }, frame === undefined || label === "others" ? "" : clip(withoutPackage(frameTable[frame][0]), 34));
    group.addEventListener("click", () => jumpTo(list));
    columns = Math.max(columns, column + 1);
  }

  /** @param {Thread} thread @param {Set<Thread>} cycle @param {number} column @returns {number} its row */
  function tree(thread, cycle, column, className = "") {
    const row = rows;
    const direct = waitersOf(thread).filter((waiter) => !cycle.has(waiter));
    const inner = direct.filter((waiter) => waitersOf(waiter).length > 0).map((waiter) => [waiter]);
    const pools = groupBy(direct.filter((waiter) => waitersOf(waiter).length === 0), (waiter) => waiter.pool);
    const all = [...inner, ...[...pools.values()].sort((a, b) => b.length - a.length)];
    const isLastColumn = column + 2 >= LIMIT.columns;
    const shown = isLastColumn && inner.length > 0 ? 0 : LIMIT.waiters;
    box([thread], thread.name, column, row, className);
    /** @param {number} from */
    const arrow = (from) => {
      const [x, y] = [left(column) + BOX.width + 2, middle(row)];
      draw(graph, "path", { d: `M${left(column + 1)} ${middle(from)}C${x + 20} ${middle(from)} ${x + 34} ${y} ${x} ${y}m7 -4l-7 4l7 4` });
    };
    /** @param {Thread[]} list @param {string} label */
    const leaf = (list, label) => {
      box(list, label, column + 1, rows);
      arrow(rows++);
    };
    for (const list of all.slice(0, shown)) {
      if (waitersOf(list[0]).length > 0) arrow(tree(list[0], cycle, column + 1));
      else leaf(list, list.length > 1 ? list[0].pool || "(unnamed)" : list[0].name);
    }
    if (all.length > shown) leaf(withWaiters(all.slice(shown).flat()), "others");
    rows = Math.max(rows, row + 1);
    return row;
  }

  for (const members of roots().slice(0, LIMIT.pictures)) {
    const isCycle = members[0].owner !== undefined;
    const cycle = new Set(members);
    const at = members.slice(0, LIMIT.members).map((member) => tree(member, cycle, 0, isCycle ? "cycle" : "root"));
    if (members.length > LIMIT.members) {
      box(members.slice(LIMIT.members), "others", 0, rows, "cycle");
      at.push(rows++);
    }
    (isCycle ? at : []).forEach((row, index) => {
      const isLast = index + 1 === at.length;
      const [from, to] = isLast ? [middle(row) + 9, middle(at[0]) - 9] : [middle(row) + 9, middle(at[index + 1]) - 9];
      const bend = isLast ? -8 : 18;
      draw(graph, "path", { class: "cycle", d: `M${BOX.left} ${from}C${bend} ${from} ${bend} ${to} ${BOX.left - 2} ${to}m-7 -4l7 4l-7 4` });
    });
    rows += 0.3;
  }
  byId("blocking").hidden = rows === 0;
  graph.setAttribute("width", String(left(columns - 1) + BOX.width + 2));
  graph.setAttribute("height", String(Math.max(0, (rows - 0.3) * BOX.row - 8)));
}
drawGraph();

// The flame graph, with the outermost frames at the top.

const FLAME = { row: 20, narrowest: 0.002 };

function callTree() {
  /** @type {Call} */
  const root = { name: "all threads", jdk: true, count: 0, children: new Map() };
  for (const [stack, list] of groupBy(threads.filter((thread) => stacks[thread.stack].length > 0), (thread) => thread.stack)) {
    let call = root;
    root.count += list.length;
    for (const frame of [...stacks[stack]].reverse()) {
      const [name, , jdk] = frameTable[frame];
      const child = call.children.get(name) ?? { name, jdk, count: 0, children: new Map(), parent: call };
      call.children.set(name, child);
      child.count += list.length;
      call = child;
    }
  }
  return root;
}

/** @param {Call} focus */
function drawFlame(focus) {
  const flame = byId("flame");
  let deepest = 0;
  flame.replaceChildren();
  /** @param {Call} call @param {number} depth @param {number} start @param {number} width */
  const bar = (call, depth, start, width, className = "") => {
    const element = add(flame, "div", width > 0.45 ? call.name : width > 0.025 ? withoutPackage(call.name) : "", `${call.jdk ? "jdk" : ""} ${className}`);
    element.title = `${call.name}: ${call.count} ${call.count === 1 ? "thread" : "threads"}`;
    Object.assign(element.style, { top: `${depth * FLAME.row}px`, left: `${start * 100}%`, width: `${width * 100}%` });
    element.onclick = () => drawFlame(call);
    deepest = Math.max(deepest, depth);
  };
  const above = [];
  for (let call = focus.parent; call; call = call.parent) above.unshift(call);
  above.forEach((call, depth) => bar(call, depth, 0, 1, "above"));
  const pending = [{ call: focus, depth: above.length, start: 0 }];
  for (const { call, depth, start } of pending) {
    bar(call, depth, start / focus.count, call.count / focus.count);
    let next = start;
    for (const child of [...call.children.values()].sort((a, b) => b.count - a.count)) {
      if (child.count / focus.count >= FLAME.narrowest) pending.push({ call: child, depth: depth + 1, start: next });
      next += child.count;
    }
  }
  flame.style.height = `${(deepest + 1) * FLAME.row}px`;
}
drawFlame(callTree());
