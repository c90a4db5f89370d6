// Documents: the list, one document's text, and the files that were not read whole.

import { downloadText, get, mayChange, ownerOf, part, post, reader, readerOf } from "./api.js";
import { forget } from "./forget.js";
import { address, button, count, empty, field, fill, form, go, h, paged, plainly, refresh, section, tag } from "./ui.js";
import { chooser, replace, uploader } from "./upload.js";

const PAGE = 50;
const CHARACTERS = 30_000;
const REASONS = {
  encrypted: ["Locked", "Save a copy without the password, and add that."],
  no_text: ["No text", "If it is a scan, add a copy with a text layer, or have it read with memory-rag ingest --ocr."],
  damaged: ["Damaged", "Open it in its own program, save it again, and add the new copy."],
  unsupported: ["Not a readable kind", "If it holds text, save it as PDF, Word or plain text, and add that."],
  too_large: ["Too large", "Split it into smaller files."],
  unreadable: ["Could not be opened", "Check that it is not in use, and add it again."],
  secret: ["Holds secrets", "Keys and passwords are never stored. Add a copy without them."],
  null: ["Not stored whole", "The rest of it can be found. For what is missing, add a copy that has it as text."],
};

function ownerName(scope) {
  const { user, group } = ownerOf(scope);
  return group ? `Group ${group}` : user ? `Only ${user}` : scope === "shared" ? "Shared" : "No person";
}

export async function documents({ name, query, signal }) {
  if (name) return oneDocument(name, query.owner, Number(query.start ?? 0));
  const [list, skipped] = [h("div"), h("div")];
  const load = async () => {
    const [page, { files }] = await Promise.all([
      get("documents", { ...reader(), limit: PAGE, cursor: query.after, containing: query.name }),
      get("skipped", reader()),
    ]);
    fill(list, listing(page, query));
    fill(skipped, files.length > 0 && section(`${count(files.length, "file")} skipped or read in part`, paged(files, skippedRow)));
  };
  await load();
  return [h("h1", "Documents"), uploader(load, signal), skipped, list];
}

function listing({ sources, owners, total, next_cursor }, { name, after }) {
  if (!total && !name) return empty("No documents yet", "Drop some above: PDFs, Office files, web pages, mail, notes or code.");
  const filter = form(
    "form.inline",
    (values) => go(address(["documents"], values)),
    field("Name or folder contains", h("input", { type: "search", name: "name", value: name ?? "" })),
    h("button.plain", "Filter"),
  );
  const row = (source, at) =>
    h("li", h("div", h("a", { href: address(["documents", source], { owner: owners[at] }) }, source), " ", tag(ownerName(owners[at]))), actions(source, owners[at]));
  return section(
    count(total, "document"),
    filter,
    total ? h("ul.rows", sources.map(row)) : empty("No name contains that", h("a", { href: address(["documents"]) }, "Show all documents")),
    pager(after && ["First page", address(["documents"], { name })], next_cursor && ["Next page", address(["documents"], { name, after: next_cursor })]),
  );
}

const pager = (...links) => h("div.actions", links.filter(Boolean).map(([text, href]) => h("a.plain", { href }, text)));

function actions(source, scope, done = refresh) {
  if (!mayChange(scope)) return null;
  const remove = () => forget("Forget this document", ownerOf(scope), { source }, done);
  const swap = scope !== "local" && chooser("Replace", ([file]) => replace(file, source, scope), { kind: "link", about: source });
  return h("div.actions", swap, button("Remove", remove, { kind: "link", about: source }));
}

function skippedRow({ source, owner, reason, detail }) {
  const [what, wayOut] = REASONS[reason];
  const dismiss = async () => {
    const { first } = await post("forget/preview", ownerOf(owner), { source });
    if (first.length) return forget("Forget its earlier version", ownerOf(owner), { source });
    await post("forget", ownerOf(owner), { source });
    refresh();
  };
  return h(
    "li",
    h("div", h("p", h("strong", source), " ", tag(what)), h("p", plainly(detail)), !detail.includes("is empty") && h("p.quiet", wayOut)),
    reason && mayChange(owner) && button("Dismiss", dismiss, { kind: "link", about: source }),
  );
}

async function oneDocument(source, scope, start) {
  const { text, next_start } = await get(`documents/${part(source)}`, { ...readerOf(scope), start, limit: CHARACTERS });
  if (!scope) {
    const { sources, owners } = await get("documents", { ...reader(), containing: source, limit: 10_000 });
    scope = owners[sources.indexOf(source)];
  }
  const from = (at) => address(["documents", source], { owner: scope, start: at || null });
  return [
    h("p", h("a", { href: address(["documents"]) }, "All documents")),
    h("div.row", h("h1", source), actions(source, scope, () => go(address(["documents"])))),
    h("p.quiet", tag(ownerName(scope)), " The text as it was read. ", button("Download the text", () => downloadText(source, scope), { kind: "link" })),
    h("div.text.card", text),
    pager(start > 0 && ["Back", from(Math.max(start - CHARACTERS, 0))], next_start && ["Read on", from(next_start)]),
  ];
}
