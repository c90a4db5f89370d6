// A person's profile: each line with where it was said, to be corrected or removed where it stands.

import { call, get, part, post, reader, state } from "./api.js";
import { forget, forgetAll } from "./forget.js";
import { briefTitle, sourceButton } from "./sources.js";
import { button, day, edit, empty, field, h, paged, refresh, say, section } from "./ui.js";

export async function profileSection() {
  const { lines } = await get("profile/lines", reader());
  if (!lines.length) return section("Profile", empty("Nothing here yet", "It grows from facts, and from what this person says of themself."));
  return section("Profile", h("p.quiet", "What is known of this person. A model is told the lines that bear on a question."), paged(lines, row));
}

function row(line) {
  const [owner, isFact] = [line.group ? { group: line.group } : { user: state.user }, line.kind === "fact"];
  const selectors = isFact ? { fact: line.id } : { statement: line.quote };
  const correct = async ({ text }) => {
    const saved = () => {
      say("Saved.");
      refresh();
    };
    if (text.trim() === line.quote) return editor.close();
    if (isFact) return call("PUT", `facts/${part(line.id)}`, owner, { text }).then(saved);
    // A message is never rewritten. Its line is cut out, and the correction becomes a fact.
    const note = h("p", "The profile will say: ", h("strong", text));
    await forgetAll("Replace this line", [[owner, selectors]], { note, confirmation: "Replace", done: () => post("facts", owner, { text }).then(saved, (error) => say(`“${text}” was not saved. ${error.message}`, true)) });
  };
  let editor;
  const look = { kind: "link", about: `the line ${line.quote}` };
  const where = (cited) => (isFact ? (line.group ? `A fact of group ${line.group}` : "A fact") : `Said ${day(line.location.time)} in “${briefTitle(cited)}”`);
  return h(
    "li",
    h("div", h("p", line.quote), sourceButton(line, where)),
    h(
      "div.actions",
      button("Correct", () => (editor = edit("Correct this line", field("What is true", h("textarea", { name: "text", required: true, value: line.quote })), correct)), look),
      button("Remove", () => forget("Remove this line", owner, selectors), look),
    ),
  );
}
