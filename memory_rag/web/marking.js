// Finding a quotation by its letters and digits alone, since spaces and signs differ between a text and its rendering.

import { h } from "./ui.js";

/** The letters of a text, each with its offset. */
function lettersOf(text) {
  const found = [...text.matchAll(/[\p{L}\p{N}]/gu)].flatMap(({ 0: letter, index }) => letter.split("").map((unit, at) => [unit, index + at]));
  return [found.map(([unit]) => unit).join(""), found.map(([, index]) => index)];
}

/** The span of `quote` in `text`, or null: the first that starts at `from` or later, or failing that the last. */
export function locate(text, quote, from = 0) {
  const exact = quote ? text.indexOf(quote, from) : -1;
  if (exact >= 0) return [exact, exact + quote.length];
  const [[letters, offsets], [wanted]] = [lettersOf(text), lettersOf(quote)];
  const first = offsets.findIndex((offset) => offset >= from);
  const at = Math.max(first < 0 ? -1 : letters.indexOf(wanted, first), -1);
  const start = at < 0 ? letters.lastIndexOf(wanted) : at;
  return wanted && start >= 0 ? [offsets[start], offsets[start + wanted.length - 1] + 1] : null;
}

/** Marks `quote` in an element. `before` is the text that precedes it, which may hold the same words. */
export function markIn(root, quote, before = "") {
  const [text, [wanted]] = [root.textContent, lettersOf(quote)];
  let span = locate(text, quote.trim());
  for (let skips = wanted ? lettersOf(before)[0].split(wanted).length - 1 : 0; span && skips > 0; skips--) span = locate(text, quote.trim(), span[1]);
  const [walker, nodes] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), []];
  while (span && walker.nextNode()) nodes.push(walker.currentNode);
  let start = 0;
  for (const node of nodes) {
    node.replaceWith(...marked(node.data, start, span));
    start += node.length;
  }
  return root;
}

/** A piece of text that begins at the offset `start`, with what lies within the span marked. */
export function marked(text, start, [from, to]) {
  const [first, last] = [Math.max(from - start, 0), Math.max(to - start, 0)];
  return text.slice(first, last).trim() ? [text.slice(0, first), h("mark", text.slice(first, last)), text.slice(last)] : [text];
}

/** The server counts characters, and JavaScript halves of some. */
export const toCharacters = (text, units) => [...text.slice(0, units)].length;
export const toUnits = (text, characters) => [...text].slice(0, Math.max(characters, 0)).join("").length;
