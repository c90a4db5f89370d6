// A person's or a group's facts, with their history and the words that they came from.

import { call, get, part, post } from "./api.js";
import { forget } from "./forget.js";
import { address, button, day, dialog, edit, empty, field, form, h, paged, refresh, say, section, tag } from "./ui.js";

export async function factsSection(owner) {
  const { facts, histories } = await get("facts", { ...owner, history: true });
  const byId = new Map(facts.map((one) => [one.id, one]));
  // A version that holds, or will, has a row of its own. Those that have ended go under the first of these.
  const chainsOf = (ids) => {
    const versions = ids.map((id) => byId.get(id)).filter(Boolean).reverse();
    const live = versions.filter((one) => !one.superseded_at);
    const heads = live.length ? live : versions.slice(0, 1);
    return heads.map((fact) => [fact, fact === heads.at(-1) ? versions.filter((one) => !heads.includes(one)) : []]);
  };
  const rank = (fact) => (fact.superseded_at ? 2 : fact.pinned ? 0 : 1);
  const chains = histories.flatMap(chainsOf).sort(([one], [other]) => rank(one) - rank(other) || Date.parse(other.time) - Date.parse(one.time));
  const add = async ({ text }) => {
    await post("facts", owner, { text });
    say("Added.");
    refresh();
  };
  return section(
    "Facts",
    form("form.inline", add, field("A new fact", h("input", { name: "text", required: true, placeholder: "Such as: prefers tea" })), h("button.primary", "Add")),
    chains.length ? paged(chains, ([fact, earlier]) => row(owner, fact, earlier)) : empty("No facts yet", "Add one above. A pinned fact is given to the model with every question."),
  );
}

function row(owner, fact, earlier) {
  const look = { kind: "link", about: fact.text };
  const change = async (fields) => {
    try {
      await call("PUT", `facts/${part(fact.id)}`, owner, { text: fact.text, ...fields });
      say("Saved.");
    } catch (error) {
      if (error.status !== 409) throw error;
      say("Not saved: that version is out of date. The fact was changed elsewhere, and is now shown as it stands.", true);
    }
    refresh();
  };
  const isOver = Boolean(fact.superseded_at);
  return h(
    "li",
    h(
      "div",
      h("p", fact.text, " ", tag(fact.pinned && !isOver && "Pinned"), " ", tag(isOver ? "No longer holds" : fact.expires && `Expires ${day(fact.expires)}`)),
      h("p.quiet", period(fact), " ", origin(owner, fact)),
      earlier.length > 0 &&
        h("details", h("summary", `History (${earlier.length})`), earlier.map((one) => h("p", one.text, " ", h("span.quiet", period(one), " ", origin(owner, one))))),
    ),
    h(
      "div.actions",
      !isOver && [
        button("Correct", () => edit("Correct this fact", field("The fact", h("textarea", { name: "text", required: true, value: fact.text })), change), look),
        button(fact.pinned ? "Unpin" : "Pin", () => change({ pinned: !fact.pinned }), look),
        button("Expire", () => expire(fact, change), look),
      ],
      isOver && Date.parse(fact.expires) === Date.parse(fact.superseded_at) && button("It still holds", () => change({ expires: null }), look),
      button("Forget", () => forget("Forget this fact", owner, { fact: fact.id }), look),
    ),
  );
}

function period({ time, superseded_at }) {
  if (!superseded_at) return `${Date.parse(time) > Date.now() ? "Not in force until" : "Since"} ${day(time)}`;
  return Date.parse(superseded_at) < Date.parse(time) ? `Until ${day(superseded_at)}` : `${day(time)} to ${day(superseded_at)}`;
}

function origin(owner, fact) {
  if (!fact.origin || owner.group) return null;
  const show = async () => {
    const said = await get(`messages/${part(fact.origin.message)}`, owner);
    const whole = h("a", { href: address(["ask", fact.origin.session]) }, "Open the conversation");
    dialog("Where this came from", h("p.quiet", `Said on ${day(said.time)}. `, whole), h("blockquote", said.content));
  };
  return button("Where it came from", show, { kind: "link", about: fact.text });
}

function expire(fact, change) {
  const asDate = (time) => new Date(time).toLocaleDateString("sv");
  const date = h("input", { type: "date", name: "date", value: fact.expires ? asDate(fact.expires) : "" });
  const at = (time) => change({ expires: new Date(time).toISOString() });
  const save = (values) => (values.date ? at(Date.parse(`${values.date}T00:00`)) : change({ expires: null }));
  edit("When does this stop being true?", field("From this day on (leave empty for never)", date), save, button("Expire now", () => at(Date.now())));
}
