// The parts that views are made of. Text only ever becomes text nodes, never markup.

import { part, queryString, state } from "./api.js";

const PAGE = 25;

/** h("p.note", {title: "x", onclick: f}, "text", child). Children that are null or false are left out. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const options = rest[0]?.constructor === Object ? rest.shift() : {};
  fill(element, rest);
  for (const [key, value] of Object.entries(options)) {
    if (key.startsWith("on") || key === "value") element[key] = value;
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** The address of a view, for the person in view unless `query` names another. */
export const address = (path, query = {}) =>
  `#/${path.map(part).join("/")}${queryString({ user: state.me.user ? null : state.user, ...query })}`;

export const refresh = () => dispatchEvent(new Event("hashchange"));

export function go(target) {
  if (location.hash === target) refresh();
  else location.hash = target;
}

let fading;
export function say(text, isError = false) {
  const status = document.getElementById("status");
  fill(status, h(isError ? "p.problem" : "p", text));
  clearTimeout(fading);
  fading = setTimeout(() => fill(status), isError ? 12_000 : 5_000);
}

export const count = (number, one, many = `${one}s`) => `${number.toLocaleString()} ${number === 1 ? one : many}`;
/** A cause without the codes and the Python that the library's messages have. */
export const plainly = (cause) =>
  cause.replace(/ \([a-z_]+\)(?=:)|(?<=\()[a-z_]+: /g, "").replace(/ingest with ocr=True .*?`\./g, "use memory-rag ingest --ocr.");
export const day = (time, timeZone) => new Date(time).toLocaleDateString(undefined, { dateStyle: "medium", timeZone });
export const tag = (text) => text && h("span.tag", text);
export const field = (label, control) => h("label.field", h("span", label), control);
export const options = (pairs) => pairs.map(([value, text]) => h("option", { value }, text));
export const empty = (title, ...advice) => h("div.empty", h("p.lead", title), h("p", ...advice));
export const section = (title, ...children) => h("section", h("h2", title), ...children);

export const problem = (error, retry) =>
  h("div.problem", { role: "alert" }, h("p", error.message), retry && button("Try again", retry));

/** A button that does one thing at a time, and says so if that fails. `about` completes its name for a screen reader. */
export function button(text, action, { kind = "plain", about } = {}) {
  const element = h(`button.${kind}`, { type: "button", "aria-label": about && `${text}: ${about.slice(0, 80)}` }, text);
  element.onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      say(error.message, true);
    }
    element.ariaBusy = null;
  };
  return element;
}

/** A form that hands its values to `submit`, and shows a failure beside them. */
export function form(spec, submit, ...children) {
  const outcome = h("div.outcome");
  const element = h(spec, ...children, outcome);
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      fill(outcome);
      await submit(Object.fromEntries(new FormData(element)));
    } catch (error) {
      fill(outcome, problem(error));
    }
    element.ariaBusy = null;
  };
  return element;
}

export function dialog(title, ...children) {
  const close = button("Close", () => element.close());
  const body = h("div.body", { tabindex: 0, role: "group", "aria-label": "Details" }, ...children);
  const element = h("dialog", { "aria-label": title }, h("div.row", h("h2", title), close), body);
  element.onclose = () => element.remove();
  document.body.append(element);
  element.showModal();
  return element;
}

/** A long list, a page at a time. */
export function paged(items, render, spec = "ul.rows") {
  const list = h(spec);
  const more = button("Show more", () => {
    const first = list.children.length;
    show();
    list.children[first].querySelector("a, button")?.focus();
  });
  function show() {
    list.append(...items.slice(list.children.length, list.children.length + PAGE).map(render));
    more.hidden = list.children.length === items.length;
  }
  show();
  return h("div.paged", list, more);
}
