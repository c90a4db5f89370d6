// Adding files and folders, by dropping or choosing them. Uploads go on, and show their progress, in every view.

import { get, ownerOf, part, post, state } from "./api.js";
import { forgetAll } from "./forget.js";
import { button, choose, count, dialog, field, fill, h, options, paged, plainly, say } from "./ui.js";

// As `ingest` does, a folder's hidden files and installed packages are left out: they hold keys and noise.
const LEFT_OUT = /\/(\.|~\$|node_modules\/|__pycache__\/|venv\/)/;
const REFRESH_MS = 3000;

/** The event that says that documents have changed. If just one has, its name is the `detail`. */
export const UPLOADED = "memory-rag uploaded";

const report = document.getElementById("uploads");
/** The files that were not read whole, by owner and name, so that OCR need not ask for them again. */
const unread = new Map();
let queue = Promise.resolve();
let waiting = 0;
addEventListener("beforeunload", (event) => waiting && event.preventDefault());

export function chooser(text, chosen, { many, folder, ...look } = {}) {
  const input = h("input", { type: "file", hidden: true, multiple: many, webkitdirectory: folder });
  input.onchange = async () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) await chosen(files).catch((error) => say(error.message, true));
  };
  return [button(text, () => input.click(), look), input];
}

function enqueue(job, source) {
  waiting += 1;
  const end = () => {
    waiting -= 1;
    dispatchEvent(new CustomEvent(UPLOADED, { detail: source }));
  };
  return (queue = queue.then(job).catch((error) => conclude(h("p.notice", plainly(error.message)))).finally(end));
}

const show = (...content) => fill(report, h("div.card.report", content));
const conclude = (summary, ...more) => show(h("div.row", summary, button("Hide", () => fill(report), { kind: "link" })), more);

async function send(file, source, scope, ocr = false) {
  const [body, key] = [new FormData(), `${scope} ${source}`];
  for (const pair of Object.entries({ file, source, ocr })) body.append(...pair);
  unread.set(key, file);
  if (!(await post("documents", ownerOf(scope), body)).partial) unread.delete(key);
}

/** Every document under a folder, at any depth. */
export async function entriesUnder(reading, folder, containing) {
  const entries = [];
  for (let cursor = ""; cursor !== null; ) {
    const page = await get("library", { ...reading, folder, containing, deep: true, cursor, limit: 10_000 });
    entries.push(...page.documents);
    cursor = page.next_cursor;
  }
  return entries;
}

export async function replace(file, source, scope) {
  const kind = (name) => name.match(/\.\w+$/)?.[0].toLowerCase();
  if (kind(source) && kind(file.name) !== kind(source)) {
    throw new Error(`Choose a ${kind(source)} file. For another kind, remove this document and add the new one.`);
  }
  let choice = "replace";
  if (file.name !== source.split("/").pop()) {
    const note = h("p", `The file has another name. If it replaces ${source}, what that document says now is lost, and its name stays.`);
    choice = await choose(`Replace ${source} with ${file.name}?`, note, [["Keep both", "both", "primary"], ["Replace", "replace", "danger"]]);
  }
  if (choice === "both") return enqueue(() => sendAll([[source.replace(/[^/]*$/, () => file.name), file]], scope, { isFolder: false }));
  if (choice) await single(source, `Replacing ${source}…`, () => send(file, source, scope), `Replaced ${source}.`);
}

const single = (source, doing, job, done) =>
  enqueue(async () => {
    show(h("p", doing), h("progress", { "aria-label": doing }));
    if ((await job()) === false) fill(report);
    else conclude(h("p", done));
  }, source);

export function readWithOcr(source, scope) {
  const read = (job) => single(source, `Reading ${source} with OCR. That takes some seconds a page.`, job, `Read ${source} with OCR.`);
  const withFile = (file) => read(() => send(file, source, scope, true));
  const askForFile = (error) => {
    if (error.status !== 404) throw error;
    const chosen = ([file]) => {
      shown.close();
      return withFile(file);
    };
    const shown = dialog("Choose the file again", h("p", `${source} could not be read, so it was not kept.`), h("div.actions", chooser("Choose the file", chosen, { kind: "primary" })));
    return false;
  };
  const held = unread.get(`${scope} ${source}`);
  return held ? withFile(held) : read(() => post(`ocr/${part(source)}`, ownerOf(scope)).catch(askForFile));
}

/** `left` is the signal that the view has been left. */
export function uploader(left) {
  // The choice outlasts the view, and even the group's last document: falling back to Everyone would publish files.
  const key = `memory-rag readers ${state.user ?? ""}`;
  const kept = sessionStorage.getItem(key) ?? "";
  const groups = new Set([...state.readable, (!state.user && ownerOf(kept).group) || []].flat());
  const scopes = [
    ...(state.user ? [[`user:${state.user}`, `Only ${state.user}`]] : []),
    ...(state.me.user ? [] : [["shared", "Everyone"]]),
    ...[...groups].map((group) => [`group:${group}`, `Group ${group}`]),
  ];
  const owner = h("select", { onchange: () => sessionStorage.setItem(key, owner.value) }, options(scopes));
  if (scopes.some(([scope]) => scope === kept)) owner.value = kept;
  const add = (named) => {
    const scope = owner.value;
    return enqueue(() => sendAll(named, scope));
  };
  const chosen = (files) => add(files.map((file) => [file.webkitRelativePath || file.name, file]));
  const zone = h(
    "div.drop",
    h("p.lead", "Drop files or a folder here"),
    h("div.actions", chooser("Choose files", chosen, { many: true, kind: "primary" }), chooser("Choose a folder", chosen, { folder: true })),
    field("Who can read them", owner),
  );
  const over = (event) => {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
  };
  addEventListener("dragover", over, { signal: left });
  addEventListener("dragleave", over, { signal: left });
  const dropped = async (event) => {
    over(event);
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    add((await Promise.all(items.map((item) => filesIn(item.webkitGetAsEntry(), item.getAsFile())))).flat());
  };
  addEventListener("drop", dropped, { signal: left });
  return zone;
}

async function filesIn(entry, file) {
  if (!entry) return [[file.name, file]];
  const name = entry.fullPath.slice(1);
  if (entry.isFile) return [[name, await new Promise((resolve, reject) => entry.file(resolve, reject))]];
  if (LEFT_OUT.test(`${name}/`)) return [[`${name}/`, null]];
  const [folder, found] = [entry.createReader(), []];
  for (let some; (some = await new Promise((resolve, reject) => folder.readEntries(resolve, reject))).length; ) {
    found.push(...(await Promise.all(some.map((inner) => filesIn(inner)))).flat());
  }
  return found;
}

/** Without HTTPS or localhost a browser cannot hash, and then every file counts as changed. */
async function isSame(file, { size, hash }) {
  if (file.size !== size || !hash || !crypto.subtle) return false;
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
  return [...digest].map((byte) => byte.toString(16).padStart(2, "0")).join("").startsWith(hash);
}

/** The offered files by how they stand to what is stored, and the names that their folders no longer have. */
async function compared(offered, folders, scope) {
  const reading = { user: ownerOf(scope).user, groups: ownerOf(scope).group };
  const stored = new Map((await entriesUnder(reading, "")).filter((one) => one.owner === scope).map((one) => [one.source, one]));
  const found = { fresh: [], changed: [], same: [] };
  for (const pair of offered) {
    const old = stored.get(pair[0]);
    found[!old ? "fresh" : (await isSame(pair[1], old)) ? "same" : "changed"].push(pair);
    stored.delete(pair[0]);
  }
  return { ...found, gone: [...stored.keys()].filter((name) => name.includes("/") && folders.has(name.split("/")[0]) && !LEFT_OUT.test(name)) };
}

const names = (some) => paged(some, (name) => h("li", h("p", name)), "ul.rows", 5);

async function sendAll(named, scope, { isFolder = true } = {}) {
  const offered = named.filter(([name]) => !LEFT_OUT.test(name));
  const folders = new Set(named.filter(([name]) => isFolder && name.includes("/")).map(([name]) => name.split("/")[0]));
  const { fresh, changed, same, gone } = await compared(offered, folders, scope);
  const choices = [["Keep what is stored", "keep"], ["Replace with the new", "replace", "danger"]];
  const question = `Replace ${count(changed.length, "document")} of the same name?`;
  const replaces = changed.length > 0 && (await choose(question, [h("p", "These differ from what is stored."), names(changed.map(([name]) => name))], choices)) === "replace";
  const wanted = [...fresh, ...(replaces ? changed : [])];
  const [bar, line, failures, added, updated] = [h("progress", { max: wanted.length, "aria-label": "Files added" }), h("p", { "aria-live": "off" }), [], [], []];
  let [stopped, told] = [false, Date.now()];
  show(h("div.row", line, button("Stop", () => (stopped = true))), bar);
  for (const [at, [name, file]] of wanted.entries()) {
    if (stopped) break;
    bar.value = at;
    fill(line, `Reading ${at + 1} of ${wanted.length}: ${name}`);
    try {
      await send(file, name, scope);
      (at < fresh.length ? added : updated).push(name);
    } catch (error) {
      const cause = error.status === 413 ? "It is too large to send from here. Split it, or add it with memory-rag ingest." : error.message;
      failures.push(plainly(cause.startsWith(name) ? cause : `${name}: ${cause}`));
    }
    if (Date.now() - told < REFRESH_MS) continue;
    told = Date.now();
    dispatchEvent(new Event(UPLOADED));
  }
  const tally = { Added: added.length, Updated: updated.length, Unchanged: same.length, "Kept as stored": replaces ? 0 : changed.length, Failed: failures.length };
  tally["Not sent"] = wanted.length - added.length - updated.length - failures.length;
  const summary = [
    same.length > 0 && same.length === offered.length && !gone.length && "Already up to date.",
    !offered.length && "There are no files to add.",
    ...Object.entries(tally).map(([what, number]) => number > 0 && `${what}: ${count(number, "file")}.`),
    named.length > offered.length && `Left out: ${count(named.length - offered.length, "hidden or system item")}.`,
  ];
  const done = () => {
    offer.remove();
    dispatchEvent(new Event(UPLOADED));
  };
  const remove = () => forgetAll("Forget what is gone from the folder", [[ownerOf(scope), { source: gone }]], { done });
  const offer = h("div.report", h("p", `No longer in the folder, but still stored: ${count(gone.length, "file")}.`), names(gone), button("Remove what is gone", remove, { kind: "warning" }));
  conclude(
    h("p", summary.filter(Boolean).join(" ")),
    updated.length > 0 && h("details", h("summary", "What was updated"), names(updated)),
    added.length > 0 && added.length < offered.length && h("details", h("summary", "What was added"), names(added)),
    failures.length > 0 && paged(failures, (failure) => h("p.notice", failure), "div.report", 5),
    gone.length > 0 && offer,
  );
}
