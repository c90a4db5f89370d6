// The frame of the page: signing in, the person in view, and the view that the address names.

import { get, state, token } from "./api.js";
import { ask } from "./ask.js";
import { documents } from "./documents.js";
import { people } from "./people.js";
import { search } from "./search.js";
import { address, button, empty, field, fill, focusKeeper, form, go, h, options, problem, refresh } from "./ui.js";

const VIEWS = new Map([["ask", ["Ask", ask]], ["documents", ["Documents", documents]], ["people", ["People", people]], ["search", ["Search", search]]]);
const THEME = "memory-rag theme";
const LISTED_USERS = 500;

const [top, main] = ["top", "view"].map((id) => document.getElementById(id));
let leaving = null;

async function show() {
  const isFirst = !leaving;
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  const [path, parameters] = location.hash.slice(2).split("?");
  const [view, ...names] = (path || "ask").split("/");
  const query = Object.fromEntries(new URLSearchParams(parameters));
  const [title, render] = VIEWS.get(view) ?? ["Not found", notFound];
  let content;
  main.ariaBusy = "true";
  try {
    const me = await get("me");
    const [{ groups }, { users }] = await Promise.all([get("groups"), me.user ? { users: [] } : get("users")]);
    const user = me.user ?? (query.user || null);
    const readable = user && !me.user ? (await get("groups", { user })).groups : groups;
    if (signal.aborted) return;
    Object.assign(state, { me, user, groups, readable });
    fill(top, header(view, users));
    content = await render({ name: decodeURIComponent(names.join("/")) || null, query, users, signal });
  } catch (error) {
    if (error.status === 401) fill(top, brand());
    const back = state.me && h("p", h("a", { href: address([view]) }, `Back to ${title}`));
    content = error.status === 401 ? signIn() : [h("h1", title), problem(error, refresh), back];
  }
  if (signal.aborted) return;
  const refocus = main.dataset.shown === location.hash && focusKeeper(main);
  for (const open of document.querySelectorAll("dialog")) open.close();
  document.title = `${title} · Memory`;
  fill(main, content).ariaBusy = null;
  if (!isFirst && !(refocus && refocus())) main.focus({ preventScroll: true });
  if (view === "ask" && names.length) scrollTo(0, document.body.scrollHeight);
  else if (main.dataset.shown !== location.hash) scrollTo(0, 0);
  main.dataset.shown = location.hash;
  main.querySelector("mark")?.scrollIntoView({ block: "center" });
}

const brand = () => h("span.brand", h("img", { src: "web/icon.svg", alt: "" }), "Memory");
const notFound = () => [h("h1", "Not found"), empty("There is no such view", h("a", { href: address(["ask"]) }, "Ask a question instead"))];

function header(current, users) {
  const link = ([view, [title]]) => h("a", { href: address([view]), "aria-current": view === current && "page" }, title);
  const names = [...new Set([...users.slice(0, LISTED_USERS), state.user ?? []].flat())];
  const person = h("select", { value: state.user ?? "" }, options([["", "No one"], ...names.map((name) => [name, name])]));
  person.onchange = () => go(address([current], { user: person.value }));
  const signOut = () => {
    token.set(null);
    history.replaceState(null, "", "#/");
    location.reload(); // Drafts and uploads are kept in memory, and must not pass to the next person.
  };
  return [
    brand(),
    h("nav", { "aria-label": "Views" }, [...VIEWS].map(link)),
    h(
      "div.actions",
      state.me.user ? h("span.quiet", state.me.user) : names.length > 0 && field("As", person),
      button("Theme", switchTheme, { kind: "link", about: "light or dark" }),
      token.get() && button("Sign out", signOut, { kind: "link" }),
    ),
  ];
}

function signIn() {
  const wasWrong = Boolean(token.get());
  token.set(null);
  const submit = (values) => {
    if (!/^[!-~]+$/.test(values.token.trim())) throw new Error("A token has only plain letters, digits and signs, with no spaces.");
    token.set(values.token.trim());
    refresh();
  };
  return h(
    "div.card.narrow",
    h("h1", "Sign in"),
    h("p", "This server needs a token. Whoever runs it can give you one. It is kept until you close this tab."),
    wasWrong && problem({ message: "The server does not know that token. Check it, and try again." }),
    form("form.stacked", submit, field("Token", h("input", { type: "password", name: "token", required: true })), h("button.primary", "Sign in")),
  );
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME, (root.dataset.theme = isDark ? "light" : "dark"));
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
addEventListener("hashchange", show);
show();
