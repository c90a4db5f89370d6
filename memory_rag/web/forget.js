// Forgetting, always after a look at what will go.

import { post } from "./api.js";
import { nameOf } from "./sources.js";
import { count, dialog, empty, form, h, refresh, say } from "./ui.js";

const KINDS = { documents: ["document"], sessions: null, messages: ["message"], summaries: ["summary", "summaries"], facts: ["fact"] };

const listed = (counts) =>
  Object.entries(counts).filter(([kind, number]) => number && KINDS[kind]).map(([kind, number]) => count(number, ...KINDS[kind])).join(", ");

/** `selectors` and `owner` are those of /forget. */
export async function forget(title, owner, selectors, done = refresh) {
  const { counts, first } = await post("forget/preview", owner, selectors);
  if (!first.length) return dialog(title, empty("Nothing matches", "There is nothing to forget. Try other words."));
  const total = counts.documents + counts.messages + counts.facts;
  const confirm = async () => {
    say(`Forgot ${listed(await post("forget", owner, selectors)) || "nothing"}.`);
    shown.close();
    done();
  };
  const shown = dialog(
    title,
    h("p", "This will go, and cannot be brought back: ", h("strong", listed(counts)), ". Answers that repeat it lose their text."),
    h("ul.rows", first.map((thing) => h("li", h("div", h("p.quiet", nameOf(thing)), h("p.clamped", thing.text))))),
    total > first.length && h("p.quiet", `And ${(total - first.length).toLocaleString()} more.`),
    form("form.last", confirm, h("button.danger", "Forget for good")),
  );
}
