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
  if (!first.length && !counts.changed) return dialog(title, empty("Nothing matches", "There is nothing to forget. Try other words."));
  const total = counts.documents + counts.messages + counts.facts;
  const confirm = async () => {
    const forgotten = await post("forget", owner, selectors);
    say(`Forgot ${listed(forgotten) || (forgotten.changed ? "those words" : "nothing")}. ${forgotten.pending ?? ""}`.trim());
    shown.close();
    done();
  };
  const shown = dialog(
    title,
    h("p", "This will go, and cannot be brought back: ", h("strong", listed(counts) || "those words"), ".", counts.changed > 0 && ` ${count(counts.changed, "other thing")} will lose words or a citation, such as answers that repeat it.`),
    h("ul.rows", first.map((thing) => h("li", h("div", h("p.quiet", nameOf(thing)), h("p.clamped", thing.text))))),
    total > first.length && h("p.quiet", `And ${(total - first.length).toLocaleString()} more.`),
    form("form.last", confirm, h("button.danger", "Forget for good")),
  );
}
