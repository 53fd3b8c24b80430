// The frames and stacks of the page. Each is listed once, and known by its index.

import { byId, cached } from "./dom.js";

/** What `html/stacks.rs` and its callers have written. */
export const embedded = JSON.parse(byId("data").textContent ?? "");

/** @type {[method: string, location: string, isOwn: boolean][]} */
export const frameTable = embedded.frames;
/** The frames of each stack, innermost first. @type {number[][]} */
export const stacks = embedded.stacks;

/** @param {number} frame */
export const methodOf = (frame) => frameTable[frame][0];
/** Whether it is the application's. @param {number} frame */
export const isOwn = (frame) => frameTable[frame][2];
/** @param {number} frame */
export const frameText = (frame) => (frameTable[frame][1] ? `${methodOf(frame)}(${frameTable[frame][1]})` : methodOf(frame));
/** @param {string} method */
export const withoutPackage = (method) => method.replace(/^(?:[a-z_][\w$]*\.)+(?=[^.]+\.[^.]+$)/, "");

/** The frame at a depth, where 0 is the outermost. @param {number} stack @param {number} depth @returns {number | undefined} */
export const frameAt = (stack, depth) => stacks[stack][stacks[stack].length - 1 - depth];

/** A test of whether a stack has a frame that passes `test`. @param {(frame: number) => boolean} test */
export function hasFrame(test) {
  const passes = cached(test);
  return cached((stack) => stacks[stack].some((frame) => passes(frame)));
}

/**
 * The outermost calls of a stack, which a URL spells `STACK.DEPTH`.
 * @param {string | undefined} text
 */
export function parsePath(text) {
  const [stack, depth] = (text ?? "").split(".").map(Number);
  if (!(depth > 0 && Number.isInteger(depth) && depth <= stacks[stack]?.length)) return undefined;
  const frames = stacks[stack].slice(-depth).reverse();
  const isOnPath = cached((other) => stacks[other].length >= depth && frames.every((frame, at) => methodOf(frame) === methodOf(frameAt(other, at) ?? 0)));
  return { stack, frames, isOnPath, label: `under ${withoutPackage(methodOf(frames[depth - 1]))}` };
}
