// What a citation or a hit points to, opened with the passage highlighted.

import { post, reader } from "./api.js";
import { address, button, day, dialog, h } from "./ui.js";

const NOTES = {
  changed: "This has changed since it was cited, and no longer says the same. Here is what it says now.",
  gone: "This has been removed or forgotten since it was cited.",
};

export const nameOf = ({ kind, source }) => ({ document: source, message: `Conversation: ${source}`, fact: "A fact" })[kind];

export function placeOf({ location: { heading, sheet, page, slide, lines, time } }) {
  const span = lines && (lines[0] === lines[1] ? `line ${lines[0]}` : `lines ${lines[0]}–${lines[1]}`);
  const parts = [heading, sheet && `sheet ${sheet}`, page && `page ${page}`, slide && `slide ${slide}`, span];
  return [...parts, time && day(time)].filter(Boolean).join(" · ");
}

export const sourceButton = (cited, text = nameOf(cited)) => button(text, () => openSource(cited), { kind: "link" });

export async function openSource(cited) {
  const { source, location, hash, kind, id, group, shared } = cited;
  const found = await post("check", { ...reader(), owner: shared ? "shared" : null }, { number: 1, source, location, hash, kind, id, group });
  const mark = found.text && h("mark", found.text);
  const whole = {
    document: ["Read the whole document", address(["documents", source], { owner: found.owner })],
    message: ["Open the conversation", address(["ask", source])],
    fact: ["See all facts", address(["people"], { group })],
  }[kind];
  dialog(
    nameOf(cited),
    h("p.quiet", placeOf(cited), " ", found.standing !== "gone" && h("a", { href: whole[1] }, whole[0])),
    NOTES[found.standing] && h("p.notice", NOTES[found.standing]),
    found.standing !== "gone" && h("div.text", found.start > 0 && "…", found.before, mark, found.after),
  );
  if (mark) mark.scrollIntoView({ block: "center" });
}
