// Search, with what ranked each hit, and why something else was not found.

import { downloadText, get, post, reader } from "./api.js";
import { folderChoices, placeOf, sourceButton } from "./sources.js";
import { address, button, count, empty, field, fill, form, go, h, options, plainly, problem, readdress, section } from "./ui.js";

const SIGNALS = {
  keyword: "Same words",
  vector: "Similar meaning",
  source: "Its source matches",
  named: "Its source is named",
  neighbours: "Text beside it matches",
  exchange: "Words in the same exchange",
  speaker: "Who said it",
  date: "The time asked about",
  own_words: "Said by the assistant",
  hop: "Linked by a name",
  fact: "It is a fact",
  echo: "Repeats the question",
  definition: "It defines the name",
  spread: "Part of the overview",
  reranker: "Read closely",
  edition: "Its edition",
  copy: "It is a copy",
  evidence: "An earlier question or reply",
  repeat: "Its source is listed already",
};
const STAGES = {
  found: ["It is found", "A model would be given it."],
  file_skipped: ["These exact words are not stored", "Try words from the passage itself. If it is in such a file, add a copy that can be read."],
  never_stored: ["These exact words are not stored", "Try words from the passage itself, or add the document that says it."],
  filtered_out: ["A filter keeps it out", "Widen the filters above."],
  superseded: ["It has been replaced, or has expired", "See the fact's history under People."],
  ranked_too_low: ["Other passages rank higher", "Ask with words that the passage uses, or look in its folder only."],
  judged_irrelevant: ["It was judged too far from the question", "Ask with words that the passage uses."],
  cut_by_budget: ["There was no room for it", "Ask more narrowly, or have the server started with more --memory-tokens."],
};
const KINDS = [["", "Everything"], ["document", "Documents"], ["message", "Conversations"], ["fact", "Facts"]];
const MODES = [["", "Both"], ["keyword", "Words only"], ["vector", "Meaning only"]];
const FILTERS = { "where source\0": "Look in", kinds: "Kind", since: "From", until: "Before" };
const SHOWN = 10;

export async function search({ query }) {
  const { folders } = await get("folders", reader());
  const select = (name, pairs) => h("select", { name, value: query[name] ?? "" }, options(pairs));
  const date = (name) => h("input", { type: "date", name, value: query[name] ?? "" });
  const box = form(
    "form.stacked",
    (values) => go(address(["search"], values)),
    h("div.inline", field("Search for", h("input", { type: "search", name: "q", required: true, value: query.q ?? "" })), h("button.primary", "Search")),
    h(
      "div.filters",
      field("Look in", select("in", folderChoices(folders, query.in))),
      field("Kind", select("kind", KINDS)),
      field("Words or meaning", select("mode", MODES)),
      field("From", date("since")),
      field("Before", date("until")),
    ),
  );
  if (!query.q) return [h("h1", "Search and why"), box, empty("See what the memory finds", "Each hit shows what ranked it. If something is missing, you can ask why.")];
  const current = () => ({ ...Object.fromEntries([...new FormData(box)].filter(([, value]) => value)), k: query.k });
  const [results, why] = [h("div", await found(query)), expecting(() => request(current()))];
  let latest;
  // Only the hits are drawn again, since a date changes with each digit that is typed.
  box.onchange = async ({ target }) => {
    if (target.name === "q" || !box.checkValidity()) return;
    const mine = (latest = current());
    fill(why.lastChild);
    readdress(address(["search"], mine));
    const content = await found(mine).catch(problem);
    if (latest === mine) fill(results, content);
  };
  return [h("h1", "Search and why"), box, why, results];
}

function request(query) {
  const midnight = (date) => date && new Date(`${date}T00:00`).toISOString();
  const k = Math.min(Number(query.k ?? SHOWN), 200);
  return { query: query.q, k, folder: query.in, kinds: query.kind && [query.kind], mode: query.mode, since: midnight(query.since), until: midnight(query.until) };
}

async function found(query) {
  const asked = request(query);
  const { k } = asked;
  const { hits, signals, degraded } = await post("search", reader(), { ...asked, signals: true });
  const more = hits.length === k && k < 200 && h("a.plain", { href: address(["search"], { ...query, k: k + SHOWN }) }, "Show more");
  return [
    section(
      count(hits.length, "hit"),
      degraded && h("p.notice", degraded),
      hits.length ? h("ol.hits", hits.map((hit, at) => h("li", passage(hit), bars(signals[at])))) : empty("Nothing was found", "Try other words or wider filters, or say above what you expected."),
      more,
    ),
  ];
}

const passage = (hit) => h("div", h("p", sourceButton(hit), " ", h("span.quiet", placeOf(hit))), h("p.clamped", hit.text.replace(/^(#+ .*\n+)+(?=.)/, "")));

function bars(signals) {
  const counted = Object.entries(signals).filter(([, share]) => Math.abs(share) >= 0.05).sort((one, other) => other[1] - one[1]);
  const bar = ([name, share]) =>
    h("li", h("span", SIGNALS[name] ?? name), h("meter", { max: 1.2, value: Math.max(share, 0), "aria-hidden": "true" }), h("span", share.toFixed(2)));
  return h("ul.signals", { "aria-label": "What ranked it" }, counted.map(bar));
}

/** A cause, with the names that the filters have on the screen. */
const inScreenWords = (detail) =>
  plainly(detail)
    .replace(/(?<=does not pass the filter: ).*(?=\.$)/s, (names) => names.split(", ").map((name) => `“${FILTERS[name] ?? name}”`).join(", "))
    .replace(" facts(history=True) still lists it.", "")
    .replace("Name this one in `sources`.", "")
    .replace("by remember_exchange=False", "by the program that stored it")
    .replace(/ \((?:file_)?(?:partial|no_text|too_large): /g, " (");

function expecting(current) {
  const verdict = h("div", { "aria-live": "polite" });
  const explain = async (values) => {
    const [asked, expected] = [current(), values.expected.trim().replace(/^["'“”„«»‘’「]\s*(.+?)\s*["'“”«»‘’」]$/s, "$1")];
    const why = await post("why", reader(), { ...asked, expected });
    const [title, advice] = STAGES[why.stage];
    const save = async () => {
      const { source } = await post("cases", reader(), { query: asked.query, expected });
      fill(saving, h("span.quiet", `Saved in ${source}, for memory-rag eval.`), button("Download the saved cases", () => downloadText(source))).lastChild.focus();
    };
    const saving = h("div.actions", button("Save as a test case", save));
    fill(verdict, h("p.lead", title), h("p", inScreenWords(why.detail), " ", advice), why.hit && h("div.hit", passage(why.hit), bars(why.signals)), saving);
  };
  const input = h("input", { name: "expected", required: true, placeholder: "Words from the passage, or a file's name" });
  return h("div.card", form("form.inline", explain, field("I expected this", input), h("button.plain", "Why not?")), verdict);
}
