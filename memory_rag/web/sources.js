// What a citation or a hit points to, opened beside the view with the quotation marked.

import { post, reader } from "./api.js";
import { locate, marked, toCharacters } from "./marking.js";
import { titleOf } from "./sessions.js";
import { address, button, day, fill, h, panel } from "./ui.js";
import { viewer } from "./viewer.js";

const NOTES = {
  changed: "This has changed since it was cited, and no longer says the same. Here is what it says now.",
  gone: "This has been removed or forgotten since it was cited.",
};

/** A conversation's title, short enough for a label. */
export const briefTitle = ({ source, title }) => title?.replace(/^(.{40}).{5,}$/su, "$1…") ?? source;
export const nameOf = (cited) => ({ document: cited.source, message: `Conversation: ${briefTitle(cited)}`, fact: "A fact" })[cited.kind];

/** A citation or a hit, with the title of its conversation if it is from one. */
export const titled = async (cited) => (cited.kind === "message" ? { ...cited, title: await titleOf(cited.source) } : cited);

export function placeOf({ location: { heading, sheet, page, slide, lines, time } }) {
  const span = lines && (lines[0] === lines[1] ? `line ${lines[0]}` : `lines ${lines[0]}–${lines[1]}`);
  const parts = [heading, sheet && `sheet ${sheet}`, page && `page ${page}`, slide && `slide ${slide}`, span];
  return [...parts, time && day(time)].filter(Boolean).join(" · ");
}

/** `label` gives the button's text for a citation. */
export function sourceButton(cited, label = nameOf) {
  const element = button(label(cited), () => openSource(cited), { kind: "link" });
  titled(cited).then((one) => fill(element, label(one)));
  return element;
}

/** What "Look in" offers. A chosen folder stays among them even if it has gone, or the search would widen unseen. */
export const folderChoices = (folders, chosen) => [["", "Everything"], ...[...new Set([...folders, chosen || []].flat())].map((one) => [one, one])];

let latest;

/** `cited.words` are those of one quotation, since an answer may quote a passage twice. */
export async function openSource(cited) {
  const { source, location, hash, kind, id, group, shared, quote, words } = (latest = cited);
  const found = await post("check", { ...reader(), owner: shared ? "shared" : null }, { number: 1, source, location, hash, kind, id, group });
  const span = locate(found.text, words ?? "") ?? locate(found.text, quote ?? "") ?? [0, found.text.length];
  const [start, end] = span.map((at) => found.start + [...found.before].length + toCharacters(found.text, at));
  const isThere = found.standing !== "gone";
  const shown = isThere && kind === "document" && (await viewer(source, found.owner, start, end));
  const [title, href] = {
    document: ["Read the whole document", address(["documents", source], { owner: found.owner, start, end })],
    message: ["Open the conversation", address(["ask", source])],
    fact: ["See all facts", address(["people"], { group })],
  }[kind];
  const name = nameOf(await titled(cited));
  if (latest !== cited) return;
  const opened = panel(
    name,
    h("div.actions", h("span.quiet", placeOf(cited)), isThere && h("a.small", { href }, title), shown?.downloads),
    NOTES[found.standing] && h("p.notice", NOTES[found.standing]),
    shown ? shown.element : isThere && h("div.text", found.start > 0 && "…", found.before, marked(found.text, 0, span), found.after),
  );
  opened.querySelector("mark")?.scrollIntoView({ block: "center" });
}
