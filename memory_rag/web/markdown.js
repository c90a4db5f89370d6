// The Markdown that models write, as elements. Markup stays text, and a picture is only named.

import { h } from "./ui.js";

const INLINE =
  /`([^`\n]+)`|\*\*([^\n]+?)\*\*|(?<![\w*])\*(\S[^*\n]*)\*(?!\w)|(!?)\[([^\][\n]*)\]\(([^()\s]*)\)|\[(\d+(?:, ?\d+)*)\]/g;
const ITEM = /^\s*(?:[-*+]|(\d+)[.)]) +/;
const RULE = /^\s*\|?[ :|-]*-[ :|-]*$/;

/** `cite(number)` gives the element for a mark such as [2], or nothing if it cites nothing. */
export function markdown(text, cite = () => null) {
  return text.split(/^```.*$\n?/m).flatMap((piece, at) => {
    if (at % 2) return [h("pre", h("code", piece.trimEnd()))];
    return piece.split(/\n\s*\n/).flatMap((block) => blocks(block.split("\n").filter((line) => line.trim()), cite));
  });
}

function blocks(lines, cite) {
  if (!lines.length) return [];
  if (/^#{1,6} /.test(lines[0])) {
    return [h("p.lead", inline(lines[0].replace(/^#+ /, ""), cite)), ...blocks(lines.slice(1), cite)];
  }
  if (lines.length > 1 && lines[0].includes("|") && RULE.test(lines[1])) {
    const cells = (line) => line.trim().replace(/^\||\|$/g, "").split("|");
    const row = (tag) => (line) => h("tr", cells(line).map((cell) => h(tag, inline(cell.trim(), cite))));
    return [h("table", row("th")(lines[0]), lines.slice(2).map(row("td")))];
  }
  const first = lines.findIndex((line) => ITEM.test(line));
  if (first < 0) return [h("p", inline(lines.join("\n"), cite))];
  const [items, depth] = [[], lines[first].search(/\S/)];
  for (const line of lines.slice(first)) {
    if (ITEM.test(line) && line.search(/\S/) < depth + 2) items.push([line]);
    else items.at(-1).push(line);
  }
  const number = (line) => line.match(ITEM)[1];
  const item = ([line, ...rest]) => h("li", number(line) ? { value: number(line) } : {}, inline(line.replace(ITEM, ""), cite), blocks(rest, cite));
  const list = h(number(lines[first]) ? "ol" : "ul", items.map(item));
  return [...blocks(lines.slice(0, first), cite), list];
}

function inline(text, cite) {
  const found = [];
  let done = 0;
  for (const match of text.matchAll(INLINE)) {
    const [whole, code, bold, slanted, picture, label, target, numbers] = match;
    found.push(text.slice(done, match.index));
    done = match.index + whole.length;
    if (code) found.push(h("code", code));
    else if (bold || slanted) found.push(h(bold ? "strong" : "em", inline(bold ?? slanted, cite)));
    else if (numbers) found.push(numbers.split(",").map((number) => cite(Number(number)) ?? `[${number.trim()}]`));
    else if (picture) found.push(`[picture: ${label}]`);
    else if (/^https?:\/\//i.test(target)) found.push(h("a", { href: target, title: target, target: "_blank", rel: "noreferrer" }, label || target));
    else found.push(whole);
  }
  return [...found, text.slice(done)];
}
