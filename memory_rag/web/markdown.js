// Markdown as elements. markdown-it only parses: no HTML is ever made. Markup stays text, and a picture is only named.

import { h, wide } from "./ui.js";
import MarkdownIt from "./vendor/markdown-it.js";

const forDocuments = new MarkdownIt();
const forAnswers = new MarkdownIt().disable("reference"); // "[1]: returns.md" is no link's definition there.
const MARK = /\[\^?(\d+(?: ?[,;–-] ?\d+)*)\]|【(\d+(?: ?[,;–-] ?\d+)*)】/g;
const LONGEST_RANGE = 20;

export const isMarkdown = (source) => /\.(md|markdown|mdown|mkd|mdx|qmd|rmd)$/i.test(source);

/** With `cite(number)`, the text is an answer, and that gives the element for a mark such as [2], or nothing. */
export function markdown(text, cite) {
  const root = h("div.prose");
  build(root, (cite ? forAnswers : forDocuments).parse(text, {}), cite);
  return root;
}

/** One line, which has no blocks: a quotation that starts with "1." or "#" keeps that. */
export function inline(text) {
  const root = h("span");
  build(root, forDocuments.parseInline(text, {}));
  return root;
}

function build(root, tokens, cite) {
  const open = [root];
  for (const token of tokens) {
    if (token.hidden) continue;
    if (token.nesting < 0) open.pop();
    else if (token.type === "inline") build(open.at(-1), token.children, cite);
    else if (token.nesting === 0) open.at(-1).append(...[leaf(token, open.some((one) => one.matches("a")), cite)].flat(2));
    else {
      const element = opened(token);
      open.at(-1).append(token.tag === "table" ? wide(element) : element);
      open.push(element);
    }
  }
}

function opened(token) {
  if (token.type === "heading_open") return h(token.tag < "h3" ? "h3" : "h4", { "aria-level": 2 });
  if (token.type === "ordered_list_open") return h("ol", { start: token.attrGet("start") });
  if (token.type !== "link_open") return h(token.tag);
  const href = token.attrGet("href");
  return /^(https?:\/\/|mailto:)/i.test(href) ? h("a", { href, title: href, target: "_blank", rel: "noreferrer" }) : h("span");
}

function leaf({ type, content }, isInLink, cite) {
  if (type === "fence" || type === "code_block") return h("pre", h("code", content.trimEnd()));
  if (type === "code_inline") return h("code", content);
  if (type === "image") return `[picture: ${content}]`;
  if (type === "hr" || type === "hardbreak") return h(type === "hr" ? "hr" : "br");
  if (type === "softbreak") return cite ? "\n" : " ";
  return cite && !isInLink ? withMarks(content, cite) : content;
}

function withMarks(text, cite) {
  const found = [];
  let done = 0;
  for (const { 0: whole, 1: square, 2: lenticular, index } of text.matchAll(MARK)) {
    // As on the server, a[1] is an index, and days[1]. a citation.
    const word = text.slice(0, index).match(/[a-z_]\w*$/i)?.[0];
    if (word && !(/^[a-z]{3,}$/i.test(word) && /^(?:\[\d+\])*(?:[.,;:!?](?:\s|$)|$)/.test(text.slice(index + whole.length)))) continue;
    found.push(text.slice(done, index), numbers(square ?? lenticular).map((number) => cite(number) ?? `[${number}]`));
    done = index + whole.length;
    if (found.at(-1).every((one) => typeof one === "string")) found[found.length - 1] = whole;
  }
  return [...found, text.slice(done)];
}

const numbers = (listed) =>
  listed.split(/[,;]/).flatMap((range) => {
    const [first, last = first] = range.split(/[–-]/).map(Number);
    return last >= first && last - first <= LONGEST_RANGE ? Array.from({ length: last - first + 1 }, (_, at) => first + at) : [first, last];
  });
