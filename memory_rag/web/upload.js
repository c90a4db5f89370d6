// Adding files and folders, by dropping or choosing them.

import { get, ownerOf, post, state } from "./api.js";
import { button, count, dialog, field, fill, h, options, plainly, refresh, say } from "./ui.js";

// As `ingest` does, a folder's hidden files and installed packages are left out: they hold keys and noise.
const LEFT_OUT = /\/(\.|~\$|node_modules\/|__pycache__\/|venv\/)/;

export function chooser(text, chosen, { many, folder, ...look } = {}) {
  const input = h("input", { type: "file", hidden: true, multiple: many, webkitdirectory: folder });
  input.onchange = async () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) await chosen(files).catch((error) => say(error.message, true));
  };
  return [button(text, () => input.click(), look), input];
}

function send(file, source, scope) {
  const body = new FormData();
  body.append("file", file);
  body.append("source", source);
  return post("documents", ownerOf(scope), body);
}

export async function replace(file, source, scope) {
  const kind = (name) => name.match(/\.\w+$/)?.[0].toLowerCase();
  if (kind(source) && kind(file.name) !== kind(source)) {
    throw new Error(`Choose a ${kind(source)} file. For another kind, remove this document and add the new one.`);
  }
  await send(file, source, scope);
  say(`Replaced ${source}.`);
  refresh();
}

/** `changed` is called when the files are in. The upload goes on if the view is left. */
export function uploader(changed, left) {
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
  const report = h("div.report", { "aria-live": "polite" });
  let queue = Promise.resolve();
  const add = (named) => {
    const scope = owner.value;
    return (queue = queue.then(() => sendAll(named, scope, report)).then(() => left.aborted || changed()).catch((error) => say(error.message, true)));
  };
  const chosen = (files) => add(files.map((file) => [file.webkitRelativePath || file.name, file]));
  const zone = h(
    "div.drop",
    h("p.lead", "Drop files or a folder here"),
    h("div.actions", chooser("Choose files", chosen, { many: true, kind: "primary" }), chooser("Choose a folder", chosen, { folder: true })),
    field("Who can read them", owner),
    report,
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

/** Without those that would replace a document, unless that is agreed to. */
async function agreed(named, scope) {
  const taken = new Set();
  for (let cursor = ""; cursor !== null; ) {
    const page = await get("documents", { user: state.user, groups: ownerOf(scope).group, cursor, limit: 10_000 });
    page.sources.forEach((name, at) => page.owners[at] === scope && taken.add(name));
    cursor = page.next_cursor;
  }
  const clashing = named.filter(([name]) => taken.has(name));
  if (!clashing.length) return named;
  const choice = (text, value, kind) => button(text, () => shown.close(value), { kind });
  const shown = dialog(
    `Replace ${count(clashing.length, "document")} of the same name?`,
    h("ul.rows", clashing.slice(0, 20).map(([name]) => h("li", h("p", name)))),
    h("div.actions", choice("Keep what is stored", "keep"), choice("Replace with the new", "replace", "danger")),
  );
  await new Promise((resolve) => shown.addEventListener("close", resolve));
  return shown.returnValue === "replace" ? named : named.filter(([name]) => !taken.has(name));
}

async function sendAll(named, scope, report) {
  const offered = named.filter(([name]) => !LEFT_OUT.test(name));
  const wanted = await agreed(offered, scope);
  const [bar, line, failures] = [h("progress", { max: wanted.length, "aria-label": "Files added" }), h("p"), []];
  let [added, stopped] = [0, false];
  fill(report, bar, line, button("Stop", () => (stopped = true)));
  for (const [at, [name, file]] of wanted.entries()) {
    if (stopped) break;
    bar.value = at;
    fill(line, `Reading ${at + 1} of ${wanted.length}: ${name}`);
    try {
      await send(file, name, scope);
      added += 1;
    } catch (error) {
      const cause = error.status === 413 ? "It is too large to send from here. Split it, or add it with memory-rag ingest." : error.message;
      failures.push(plainly(cause.startsWith(name) ? cause : `${name}: ${cause}`));
    }
  }
  const hidden = named.length - offered.length;
  const summary = `Added ${added.toLocaleString()} of ${count(offered.length, "file")}.`;
  fill(
    report,
    h("p", summary, hidden > 0 && ` Left out: ${count(hidden, "hidden or system item")}.`),
    failures.slice(0, 20).map((failure) => h("p.notice", failure)),
  );
  if (!report.isConnected) say(summary);
}
