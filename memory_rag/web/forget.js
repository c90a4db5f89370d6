// Forgetting, always after a look at all that will change, and never more than was shown.

import { post } from "./api.js";
import { nameOf } from "./sources.js";
import { count, dialog, empty, form, h, paged, refresh, say } from "./ui.js";

const KINDS = { documents: ["document"], messages: ["message"], summaries: ["summary", "summaries"], facts: ["fact"] };
const LISTED = 100_000;

const sum = (results, kind) => results.reduce((total, counts) => total + counts[kind], 0);
const listed = (results) =>
  Object.keys(KINDS).filter((kind) => sum(results, kind)).map((kind) => count(sum(results, kind), ...KINDS[kind])).join(", ");

/** `owner` and `selectors` are those of /forget. */
export const forget = (title, owner, selectors, done) => forgetAll(title, [[owner, selectors]], { done });

/** `requests` are pairs of an owner and selectors. `note` leads the preview. */
export async function forgetAll(title, requests, { done = refresh, note, confirmation = "Forget for good" } = {}) {
  const previews = await Promise.all(requests.map(([owner, selectors]) => post("forget/preview", { ...owner, limit: LISTED }, selectors)));
  const [counts, all] = [previews.map((one) => one.counts), (key) => previews.flatMap((one) => one[key])];
  if (!listed(counts) && !sum(counts, "changed")) return dialog(title, empty("Nothing matches", "There is nothing to forget. Try other words."));
  const confirm = async () => {
    const results = [];
    for (const [at, [owner, selectors]] of requests.entries()) {
      try {
        results.push(await post("forget", owner, { ...selectors, seal: previews[at].seal }));
      } catch (error) {
        if (error.status !== 409) throw error;
        shown.close();
        const again = h("p.notice", "What matches has changed since you looked, so none of this was forgotten. Here is a new preview.");
        return forgetAll(title, requests.slice(at), { done, confirmation, note: [again, note] });
      }
    }
    say(`Forgot ${listed(results) || "those words"}. ${results.at(-1).pending ?? ""}`.trim());
    shown.close();
    await done();
  };
  const row = (thing, ...more) => h("li", h("div", h("p.quiet", nameOf(thing)), h(thing.kind === "document" ? "p.titled" : "p.clamped", thing.text), more));
  const edit = (thing) =>
    row(thing, thing.after === thing.text ? h("p.quiet", "It stays, but loses a source or is no longer used in answers.") : h("p.clamped", h("strong", "Becomes: "), thing.after));
  const renamed = (text) => h("li", h("div", h("p.quiet", "A conversation's title loses these words"), h("p", text)));
  const [edits, titles, questions] = [all("edits"), all("titles"), sum(previews, "questions")];
  const unlisted = sum(counts, "changed") - edits.length - titles.length - questions;
  const below = sum(counts, "changed") > 0 && ` ${count(sum(counts, "changed"), "other thing")} will change: see below.`;
  const shown = dialog(
    title,
    note,
    listed(counts) && [h("p", "This will go, and cannot be brought back: ", h("strong", listed(counts)), ".", below), paged(all("first"), (thing) => row(thing))],
    edits.length + titles.length > 0 && h("p", "This will change, and cannot be undone: ", h("strong", count(edits.length + titles.length, "thing")), "."),
    edits.length > 0 && paged(edits, edit),
    titles.length > 0 && paged(titles, renamed),
    questions > 0 && h("p", `${count(questions, "saved test case")} will go too.`),
    unlisted > 0 && h("p", `${count(unlisted, "answer")} in other people's conversations will lose words or a citation.`),
    form("form.last", confirm, h("button.danger", confirmation)),
  );
}
