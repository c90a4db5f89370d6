// What is remembered of a person or a group, and the ways to take it away or have it forgotten.

import { download, get, request, state } from "./api.js";
import { sessionLink } from "./sessions.js";
import { factsSection } from "./facts.js";
import { forget } from "./forget.js";
import { profileSection } from "./profile.js";
import { address, button, empty, field, form, go, h, paged, section } from "./ui.js";

export async function people({ query: { group }, users }) {
  const owner = group ? { group } : { user: state.user };
  const name = group ?? state.user;
  const [facts, personal] = await Promise.all([factsSection(owner), group ? [] : personalSections()]);
  const title = group ? `Group ${group}` : (name ?? "People");
  const about = group ? "Every member of this group reads its facts and documents." : !name && "Choose a person. Below is what was stored with no person named.";
  return h(
    "div.chat",
    h("div.talk", h("h1", title), about && h("p.quiet", about), personal[0], facts, personal[1], dataSection(owner, name)),
    directory(users, group),
  );
}

function directory(users, group) {
  const link = (text, query, isCurrent) => h("li", h("a", { href: address(["people"], query), "aria-current": isCurrent && "page" }, text));
  const person = (user) => link(user ?? "No person", { user: state.me.user ? null : user }, !group && user === state.user);
  const open = ({ user }) => go(address(["people"], { user: user.trim() }));
  return h(
    "details.sessions",
    { open: !state.user || matchMedia("(min-width: 50rem)").matches },
    h("summary", "People and groups"),
    paged(state.me.user ? [state.me.user] : [null, ...users], person, "ul.links"),
    state.groups.length > 0 && paged(state.groups, (one) => link(`Group ${one}`, { group: one }, one === group), "ul.links"),
    !state.me.user && form("form.stacked", open, field("Find or add a person", h("input", { name: "user", required: true })), h("button.plain", "Open")),
  );
}

async function personalSections() {
  const [profile, { sessions }] = await Promise.all([profileSection(), get("sessions", { user: state.user })]);
  const session = (name) => h("li", sessionLink(name));
  return [
    profile,
    section(
      "Conversations",
      sessions.length ? paged(sessions, session) : empty("No conversations yet", h("a", { href: address(["ask"]) }, "Ask a question"), " to start one."),
    ),
  ];
}

function dataSection(owner, name) {
  const save = async () => download(await (await request("GET", "export", { query: owner })).blob(), `${name ?? "memory"}.jsonl`);
  const phrase = ({ containing }) => forget(`Forget “${containing}”`, owner, { containing });
  const everything = () => forget(`Forget ${name}`, owner, { everything: true }, () => go(address(["people"], { user: null })));
  return section(
    "Download or forget",
    form("form.inline", phrase, field("Forget every message and fact with this phrase", h("input", { name: "containing", required: true })), h("button.plain", "Preview")),
    h(
      "div.actions",
      button(name ? "Download everything" : "Download the whole store", save),
      name && !(owner.group && state.me.user) && button(owner.group ? "Forget this group…" : "Forget this person…", everything, { kind: "warning" }),
    ),
  );
}
