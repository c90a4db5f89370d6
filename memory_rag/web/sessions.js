// Conversations by their titles.

import { call, get, part, state } from "./api.js";
import { address, edit, field, fill, h, paged, refresh } from "./ui.js";

/** A conversation is named by its time: a name made of its words would outlast forgetting them. */
export function freeName(sessions) {
  const now = new Date().toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }).replace(/\s/g, " ");
  return sessions.includes(now) ? `${now} (${sessions.length})` : now;
}

export function sessionList(sessions, current) {
  if (!sessions.length) return h("p.quiet", "They will be kept here.");
  return paged(sessions, (one) => h("li", sessionLink(one, one === current)), "ul.links");
}

/** A conversation's title, or null if it has none or that cannot be read. */
export const titleOf = (name) => get(`sessions/${part(name)}/messages`, { user: state.user, limit: 1 }).then((page) => page.title, () => null);

export function sessionLink(name, isCurrent) {
  const title = h("span.titled");
  titleOf(name).then((text) => fill(title, text));
  return h("a", { href: address(["ask", name]), "aria-current": isCurrent && "page" }, title, h("span.titled", name));
}

export function rename(name, old) {
  const save = ({ title }) => call("PUT", `sessions/${part(name)}/title`, { user: state.user }, { title: title.trim() || null }).then(refresh);
  edit("Rename this conversation", field("Title (leave empty for its first question)", h("input", { name: "title", value: old, maxlength: 200 })), save);
}
