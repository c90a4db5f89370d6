// A document's stored text, laid out as what it was: Markdown, mail, a slide, or paragraphs, lists and tables.

import { isMarkdown, markdown } from "./markdown.js";
import { locate, marked, markIn } from "./marking.js";
import { h, wide } from "./ui.js";

const MAIL = /\.(eml|msg|mbox|mbx)$/i;
const CONVERTED = /\.(csv|tsv|tab|psv|x?html?|mht(ml)?|pdf|rtf|epub|(doc|dot|xl|pp|pot)\w{0,2}|f?od[tsp])$/i;
const FIELD = /^(Subject|From|To|Cc|Bcc|Date|Attachments?): /;
const WRAPPED = 60; // A line of mail that is longer than this was broken by its program, and not by its writer.
const FRONT_MATTER = /^---\n.*?\n---\n/s;

/** `span` is the quotation's place in `section.text`. */
export function laidOut(source, section, span) {
  const { text, slide, notes } = section;
  if (isMarkdown(source)) {
    const rendered = (some) => markdown(some).textContent;
    const shown = markdown(text.replace(FRONT_MATTER, (matter) => `~~~\n${matter.slice(4, -4)}~~~\n`));
    return markIn(shown, rendered(text.slice(...span).trimStart()), rendered(text.slice(0, span[0])));
  }
  if (!(MAIL.test(source) || CONVERTED.test(source) || slide || section.page || section.sheet)) return h("div", marked(text, 0, span));
  const lay = (from, to) => h("div.prose", blocks(linesOf(text.slice(from, to), from), { ...section, span, isMail: MAIL.test(source) }));
  if (!slide) return lay(0);
  const found = notes && locate(text, notes, text.length);
  const cut = found ? text.lastIndexOf("\n", found[0]) + 1 : text.length;
  return h("div.prose", h("div.slide", lay(0, cut)), found && h("div.prose.notes", h("p.quiet", "Speaker's notes"), lay(cut)));
}

const linesOf = (text, from) => [...text.matchAll(/^.*$/gm)].map(({ 0: line, index }) => ({ text: line, start: from + index }));

/** Each run of lines of one kind is a block. */
function blocks(lines, look) {
  const kindOf = ({ text }) => {
    if (!text.trim()) return null;
    if (look.isMail && FIELD.test(text)) return fields;
    if (text.includes(" | ")) return table;
    if (/^ *- /.test(text)) return list;
    return look.headings.includes(text.trim()) ? heading : paragraph;
  };
  const runs = [];
  for (const line of lines) {
    // A row with one filled cell has no bar, but still has its label.
    const last = runs.at(-1);
    const isRow = last?.kind === table && last.lines[0].text.split(" | ").some((label) => line.text.startsWith(`${label}: `));
    const kind = isRow ? table : kindOf(line);
    if (last && last.kind === kind) last.lines.push(line);
    else runs.push({ kind, lines: [line] });
  }
  return runs.map(({ kind, lines: some }) => kind?.(some, look));
}

const from = ({ text, start }, skip, span) => marked(text.slice(skip), start + skip, span);
const heading = (lines, { span }) => lines.map((line) => h("h3", { "aria-level": 2 }, from(line, 0, span)));
const paragraph = (lines, { span, isMail }) =>
  h("p", lines.map((line, at) => [at > 0 && (isMail && lines[at - 1].text.length > WRAPPED ? " " : "\n"), from(line, 0, span)]));
const list = (lines, { span }) => h("ul", lines.map((line) => h("li", from(line, line.text.indexOf("- ") + 2, span))));
const fields = (lines, { span }) =>
  h("dl", lines.map((line) => [h("dt", line.text.match(FIELD)[1]), h("dd", from(line, line.text.indexOf(": ") + 2, span))]));

/** A row is stored as "Name: Aster | Price: 40", less its empty cells. Rows with no labels keep their order. */
function table(lines, { span, sheet }) {
  const rows = lines.map(({ text, start }) => [...text.matchAll(/(?:^| \| )((?:(?! \| ).)*)/gd)].map((cell) => ({ text: cell[1], start: start + cell.indices[1][0] })));
  const labelOf = ({ text }) => text.match(/^(.{1,120}?): /)?.[1];
  const isLabelled = (row) => row.filter(labelOf).length >= Math.max(row.length - 1, 1);
  const first = rows.findIndex(isLabelled);
  const [above, body] = first < 0 || !rows.slice(first).every(isLabelled) ? [rows, []] : [rows.slice(0, first), rows.slice(first)];
  const written = above.at(-1)?.map((cell) => cell.text.replace(/:$/, "")) ?? [];
  const columns = body.length && body.flat().every((cell) => !labelOf(cell) || written.includes(labelOf(cell))) && above.pop() ? written : [];
  const placed = body.map((row) => {
    const cells = [];
    for (const cell of row) {
      const label = labelOf(cell) ?? "";
      let at = columns.findIndex((one, column) => one === label && !cells[column]);
      if (at < 0) at = columns.push(label) - 1;
      cells[at] = from(cell, label && label.length + 2, span);
    }
    return cells;
  });
  const order = [...columns.keys()].sort((one, other) => Boolean(columns[one]) - Boolean(columns[other]));
  const grid = (...content) => wide(h("table", sheet && h("caption", sheet), content));
  return [
    above.length > 0 && grid(h("tbody", above.map((row) => h("tr", row.map((cell) => h("td", from(cell, 0, span))))))),
    body.length > 0 &&
      grid(
        h("thead", h("tr", order.map((at) => (columns[at] ? h("th", { scope: "col" }, columns[at]) : h("td"))))),
        h("tbody", placed.map((cells) => h("tr", order.map((at) => h("td", cells[at] ?? ""))))),
      ),
  ];
}
