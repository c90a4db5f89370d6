// The documents as a tree of folders. A folder is read when it is opened, and a page at a time.

import { get, mayChange, ownerOf, reader } from "./api.js";
import { forget, forgetAll } from "./forget.js";
import { address, button, count, day, empty, field, fill, form, go, h, refresh, say, section, tag } from "./ui.js";
import { chooser, entriesUnder, replace } from "./upload.js";

const PAGE = 50;
const STATUSES = { ready: ["Ready"], partial: ["Read in part", "warm"], outdated: ["An earlier version", "warm"] };

/** Whether each folder was left open or closed. */
const unfolded = new Map();

export function ownerName(scope) {
  const { user, group } = ownerOf(scope);
  return group ? `Group ${group}` : user ? `Only ${user}` : scope === "shared" ? "Shared" : "No person";
}

export function actions(source, scope, done = refresh) {
  if (!mayChange(scope)) return null;
  const remove = () => forget("Forget this document", ownerOf(scope), { source }, done);
  const swap = scope !== "local" && chooser("Replace", ([file]) => replace(file, source, scope), { kind: "link", about: source });
  return h("div.actions", swap, button("Remove", remove, { kind: "link", about: source }));
}

function sizeOf(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 2);
  return `${(bytes / 1000 ** power).toLocaleString(undefined, { maximumFractionDigits: power === 2 ? 1 : 0 })} ${["B", "kB", "MB"][power]}`;
}

export async function library(containing) {
  const read = (folder, cursor) => get("library", { ...reader(), folder, containing, deep: Boolean(containing), cursor, limit: PAGE });
  const top = await read("");
  if (!top.total && !containing) return empty("No documents yet", "Drop some above: PDFs, Office files, web pages, mail, notes or code.");
  const chosen = new Map();
  const keyOf = ({ owner, source }) => JSON.stringify([owner, source]);
  const removal = button("Remove selected", () => {
    const requests = [...Map.groupBy(chosen.values(), (one) => one.owner)].map(([owner, some]) => [ownerOf(owner), { source: some.map((one) => one.source) }]);
    return forgetAll(`Forget ${count(chosen.size, "document")}`, requests);
  }, { kind: "warning" });
  const tally = h("span.quiet", { "aria-live": "polite" });
  const [tree, boxes] = [h("ul.tree"), []];

  function showChoice() {
    for (const [box, isChosen] of boxes) box.checked = isChosen();
    fill(tally, chosen.size > 0 && `${chosen.size.toLocaleString()} selected`);
    removal.hidden = !chosen.size;
  }

  /** `entries` gives the documents that the box stands for. */
  function checkbox(label, entries, isChosen) {
    const box = h("input", { type: "checkbox", "aria-label": label, checked: isChosen() });
    const change = async () => {
      const { checked } = box;
      const own = await entries();
      if (!own.length) say("Shared documents can only be removed by an admin.");
      for (const one of own) checked ? chosen.set(keyOf(one), one) : chosen.delete(keyOf(one));
    };
    box.onchange = () => change().catch((error) => say(error.message, true)).finally(showChoice);
    boxes.push([box, isChosen]);
    return box;
  }

  function folderBox(label, folder) {
    let own = [];
    const entries = async () => (own = (await entriesUnder(reader(), folder, containing)).filter((one) => mayChange(one.owner)));
    return checkbox(label, entries, () => own.length > 0 && own.every((one) => chosen.has(keyOf(one))));
  }

  function documentRow(entry, folder) {
    const { source, owner, time, size, status } = entry;
    const link = h("a", { href: address(["documents", source], { owner }), title: source }, source.slice(folder && folder.length + 1));
    const box = mayChange(owner) && checkbox(`Select ${source}`, () => [entry], () => chosen.has(keyOf(entry)));
    const about = [tag(ownerName(owner)), h("span.quiet", day(time)), h("span.quiet.size", sizeOf(size)), tag(...STATUSES[status])];
    return h("li.document", h("div.entry", h("div.name", box, link), about, actions(source, owner)));
  }

  async function folderRow([folder, size], parent, isAlone) {
    const inner = h("ul", { hidden: true });
    const unfold = async (isOpen) => {
      if (isOpen && !inner.children.length) await append(inner, folder, await read(folder));
      [inner.hidden, toggle.ariaExpanded] = [!isOpen, String(isOpen)];
    };
    const toggle = button(folder.slice(parent && parent.length + 1), () => unfold(unfolded.set(folder, inner.hidden).get(folder)), { kind: "link" });
    await unfold(unfolded.get(folder) ?? isAlone);
    return h("li", h("div.entry", h("div.name", folderBox(`Select all in ${folder}`, folder), toggle), h("span.quiet", count(size, "document"))), inner);
  }

  async function append(list, folder, page) {
    const folders = Object.entries(page.folders);
    list.append(...(await Promise.all(folders.map((one) => folderRow(one, folder, folders.length === 1)))), ...page.documents.map((one) => documentRow(one, folder)));
    if (!page.next_cursor) return;
    const more = h("li", h("div.entry", button("Show more", async () => {
      await append(list, folder, await read(folder, page.next_cursor));
      more.nextSibling?.querySelector("a, button").focus();
      more.remove();
    }, { kind: "link", about: folder })));
    list.append(more);
  }

  await append(tree, "", top);
  showChoice();
  const filter = form(
    "form.inline",
    (values) => go(address(["documents"], values)),
    field("Name or folder contains", h("input", { type: "search", name: "name", value: containing ?? "" })),
    h("button.plain", "Filter"),
  );
  if (!top.total) return section("0 documents", filter, empty("No name contains that", h("a", { href: address(["documents"]) }, "Show all documents")));
  return section(count(top.total, "document"), filter, h("div.actions.choice", h("label.actions", folderBox("Select all", ""), "Select all"), tally, removal), tree);
}
