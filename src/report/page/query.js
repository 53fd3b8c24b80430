// What is typed into the search box. Text that is pasted from a finding or a dump finds its threads.

import { frameText, hasFrame } from "./stacks.js";

/**
 * @typedef {object} Term
 * @property {string} word As it was typed, without its quotes or minus.
 * @property {boolean} isQuoted
 * @property {boolean} excludes
 * @property {(text: string) => boolean} isIn
 * @property {(stack: number) => boolean} isInStack
 */

/** @param {string} query @returns {Term[]} */
export function parseQuery(query) {
  const plain = query
    .replace(/(^|\s)at\s+(?=\S)/g, "$1")
    .replace(/^\s*- (locked|waiting to lock|waiting on|parking to wait for)\s+(<\S+>).*/, "$2")
    .replace(/×[\d,]+/g, "")
    // A dump has the module before the file, and the page does not.
    .replace(/\([^\s()/]+\//g, "(");
  const terms = [];
  for (const [, minus, quoted, bare] of plain.matchAll(/(-?)(?:"([^"]*)"[,:]?|(\S+))/g)) {
    const word = quoted ?? bare.replace(/^"|[,:]$/g, "");
    if (word === "" || word === "-") continue;
    const isIn = wildcard(word);
    const isInStack = hasFrame((frame) => isIn(frameText(frame)));
    terms.push({ word, isQuoted: quoted !== undefined, excludes: minus === "-", isIn, isInStack });
  }
  return terms;
}

/** A test of whether a text has the word, in any case, with `*` for any characters. @param {string} word */
function wildcard(word) {
  const parts = word.toLowerCase().split("*");
  return (/** @type {string} */ text) => {
    const lower = text.toLowerCase();
    let from = 0;
    for (const part of parts) {
      const at = lower.indexOf(part, from);
      if (at < 0) return false;
      from = at + part.length;
    }
    return true;
  };
}
