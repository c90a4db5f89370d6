// Documents: the library, one document, and the files that were not read whole.

import { get, mayChange, ownerOf, post, reader } from "./api.js";
import { forget } from "./forget.js";
import { actions, library, ownerName } from "./library.js";
import { address, button, count, fill, focusKeeper, go, h, paged, plainly, refresh, say, section, tag } from "./ui.js";
import { readWithOcr, UPLOADED, uploader } from "./upload.js";
import { viewer } from "./viewer.js";

const REASONS = {
  encrypted: ["Locked", "Save a copy without the password, and add that."],
  no_text: ["No text", "If it is a scan, add a copy with a text layer, or ask whoever runs this server to install OCR."],
  damaged: ["Damaged", "Open it in its own program, save it again, and add the new copy."],
  unsupported: ["Not a readable kind", "If it holds text, save it as PDF, Word or plain text, and add that."],
  too_large: ["Too large", "Split it into smaller files."],
  unreadable: ["Could not be opened", "Check that it is not in use, and add it again."],
  secret: ["Holds secrets", "Keys and passwords are never stored. Add a copy without them."],
  null: ["Not stored whole", "The rest of it can be found. Keys stay masked. For anything else that is missing, add a copy that has it as text."],
};

export async function documents({ name, query, signal }) {
  if (name) {
    addEventListener(UPLOADED, ({ detail }) => detail === name && refresh(), { signal });
    return oneDocument(name, query);
  }
  const lists = h("div.talk");
  let latest;
  const load = async () => {
    const mine = (latest = Promise.all([library(query.name), get("skipped", reader())]));
    const [tree, { files }] = await mine;
    if (mine !== latest) return;
    const refocus = focusKeeper(lists);
    fill(lists, files.length > 0 && section(`${count(files.length, "file")} skipped or read in part`, paged(files, skippedRow)), tree);
    refocus();
  };
  addEventListener(UPLOADED, () => load().catch((error) => say(error.message, true)), { signal });
  await load();
  return [h("h1", "Documents"), uploader(signal), lists];
}

function skippedRow({ source, owner, reason, detail, ocr }) {
  const [what, wayOut] = REASONS[reason];
  const dismiss = async () => {
    const { first, counts, seal } = await post("forget/preview", ownerOf(owner), { source });
    if (first.length || counts.changed) return forget("Forget its earlier version", ownerOf(owner), { source });
    await post("forget", ownerOf(owner), { source, seal });
    refresh();
  };
  return h(
    "li",
    h("div", h("p", h("strong", source), " ", tag(ocr ? "A scan" : what, "warm")), h("p", plainly(detail)), !ocr && !/is empty|download it again/.test(detail) && h("p.quiet", wayOut)),
    mayChange(owner) &&
      h("div.actions", ocr && button("Read with OCR", () => readWithOcr(source, owner), { about: source }), reason && button("Dismiss", dismiss, { kind: "link", about: source })),
  );
}

async function oneDocument(source, { owner: scope, start, end }) {
  const { owner, downloads, element } = await viewer(source, scope, Number(start ?? 0), Number(end ?? 0));
  return [
    h("p", h("a", { href: address(["documents"]) }, "All documents")),
    h("div.row", h("h1", source), actions(source, owner, () => go(address(["documents"])))),
    h("div.actions", tag(ownerName(owner)), downloads),
    h("div.card", element),
  ];
}
