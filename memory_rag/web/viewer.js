// One document, a page, slide or stretch at a time, with a quotation marked.

import { downloadOriginal, downloadText, get, part, readerOf } from "./api.js";
import { laidOut } from "./layout.js";
import { toUnits } from "./marking.js";
import { button, fill, form, h, say } from "./ui.js";

/** Opens at the quotation from `start` to `end` of the document's text. Gives the element and the document's owner. */
export async function viewer(source, scope, start = 0, end = 0) {
  const read = (number) => get(`sections/${part(source)}`, { ...readerOf(scope), number, start, end });
  let section = await read();
  const { owner } = section;
  const [content, label] = [h("div.text"), h("span")];
  const input = h("input", { type: "number", name: "number", min: 1, max: section.count, required: true });
  let [wanted, latest] = [section.number, null];
  async function show(next) {
    const drawn = await contentOf(source, next, [start, end].map((at) => toUnits(next.text, at - next.start)));
    if (latest && latest !== next) return;
    section = next;
    fill(content, drawn);
    fill(label, next.page ? "Page" : next.slide ? "Slide" : "Part");
    input.value = next.number;
    [back.ariaDisabled, on.ariaDisabled] = [String(next.number === 1), String(next.number === next.count)];
  }
  async function turn(number) {
    if (number < 1 || number > section.count) return;
    wanted = number;
    const next = await read(number);
    if (wanted === number) await show((latest = next));
    if (content.getBoundingClientRect().top < 0) turner.parentNode.scrollIntoView();
  }
  const step = (text, by) => h("button.plain", { type: "button", onclick: () => turn(wanted + by).catch((error) => say(error.message, true)) }, text);
  const [back, on] = [step("Previous", -1), step("Next", 1)];
  const turner = form("form.actions.turner", ({ number }) => turn(Number(number)), back, h("label", label, input, `of ${section.count.toLocaleString()}`), on);
  await show(section);
  const downloads = [
    section.has_original && button("Download the original", () => downloadOriginal(source, owner), { kind: "link" }),
    button("Download the text", () => downloadText(source, owner), { kind: "link" }),
    section.page && !section.picture && h("span.quiet", "The original is not kept, or has changed. This is its text."),
  ];
  return { owner, downloads, element: h("div.viewer", section.count > 1 && turner, content) };
}

async function contentOf(source, section, span) {
  const text = laidOut(source, section, span);
  if (!section.picture) return section.text.trim() ? text : h("p.quiet", "There is no text here.");
  // A canvas, since an img would need a wider Content-Security-Policy.
  const bitmap = await createImageBitmap(new Blob([Uint8Array.from(atob(section.picture), (byte) => byte.charCodeAt(0))]));
  const canvas = h("canvas", { width: bitmap.width, height: bitmap.height, role: "img", "aria-label": `Page ${section.page}. Its text follows.` });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  const box = ([left, top, right, bottom]) => {
    const mark = h("mark");
    for (const [side, share] of Object.entries({ left, top, width: right - left, height: bottom - top })) mark.style[side] = `${100 * share}%`;
    return mark;
  };
  const isLost = span[1] > span[0] && !section.marks.length;
  return h("div.prose", h("div.sheet", canvas, section.marks.map(box)), h("details", { open: isLost || matchMedia("(max-width: 35rem)").matches }, h("summary", "The text of this page"), text));
}
