// The parts that views are made of. Text only ever becomes text nodes, never markup.

import { part, queryString, state } from "./api.js";

const PAGE = 25;
const ROW = 5; // About as many controls as a row of a list has.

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

/** Changes the address of the view that is shown, without drawing it again. */
export function readdress(target) {
  history.replaceState(null, "", target);
  document.getElementById("view").dataset.shown = location.hash;
}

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
  cause
    .replace(/ \([a-z_]+\)(?=:)|(?<=\()[a-z_]+: /g, "")
    .replace(/The file cannot be parsed \(.*?\)\. (?=Save)/gs, "The file is damaged, or is not what its name says. ")
    .replace(/(?:For OCR|To read its text), ingest with ocr=True .*?`\./g, "Its text can only be read with OCR.");
export const day = (time, timeZone) => new Date(time).toLocaleDateString(undefined, { dateStyle: "medium", timeZone });
export const tag = (text, kind = "") => text && h(`span.tag${kind && `.${kind}`}`, text);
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
  const element = framed(title, children);
  element.showModal();
  return element;
}

/** Beside the view where there is room, and over it where there is none. A new one takes the place of the last. */
export function panel(title, ...children) {
  const opener = document.activeElement;
  document.querySelector("dialog.panel")?.remove();
  const element = framed(title, children);
  element.className = "panel";
  element.addEventListener("keydown", ({ key }) => key === "Escape" && element.close());
  if (matchMedia("(min-width: 64rem)").matches) element.show();
  else element.showModal();
  opener.scrollIntoView({ block: "nearest" });
  return element;
}

/** A dialog with one control, whose form hands its values to `save`. */
export function edit(title, control, save, ...more) {
  const shown = dialog(title, form("form.stacked", save, control, h("div.actions", h("button.primary", "Save"), more)));
  shown.querySelector("input, textarea").focus();
  return shown;
}

/** Gives the button that was pressed among `choices`, each [text, value, kind], or "" if the dialog is closed. */
export function choose(title, content, choices) {
  const shown = dialog(title, content, h("div.actions.last", choices.map(([text, value, kind]) => button(text, () => shown.close(value), { kind }))));
  return new Promise((resolve) => shown.addEventListener("close", () => resolve(shown.returnValue)));
}

/** Notes which control of `root` has the focus. The function that it gives finds that control again after a redraw. */
export function focusKeeper(root) {
  const controls = () => [...root.querySelectorAll("a, button, input, select, textarea, summary")].filter((one) => one.checkVisibility());
  const name = (one) => `${one.tagName} ${one.ariaLabel ?? (one.name || one.textContent)}`;
  const [before, held] = [controls(), document.querySelector("dialog[open]")?.opener ?? document.activeElement];
  const at = before.indexOf(held);
  return () => {
    if (at < 0) return false;
    const after = controls();
    const nearest = [...after.keys()].sort((one, other) => Math.abs(one - at) - Math.abs(other - at)).map((index) => after[index]);
    const next = nearest.find((one) => name(one) === name(held)) ?? nearest.slice(0, ROW).find((one) => one.textContent === held.textContent) ?? nearest[0];
    const open = document.querySelector("dialog[open]");
    if (open) open.opener = next;
    else next?.focus({ preventScroll: true });
    return Boolean(next);
  };
}

function framed(title, children) {
  const close = button("Close", () => element.close());
  const body = h("div.body", { tabindex: 0, role: "group", "aria-label": "Details" }, ...children);
  const element = h("dialog", { "aria-label": title }, h("div.row", h("h2", title), close), body);
  element.onclose = () => {
    element.remove();
    // The browser gives the focus back, unless the view has been drawn again meanwhile.
    if (document.activeElement === document.body) element.opener?.focus({ preventScroll: true });
  };
  element.opener = document.activeElement;
  document.body.append(element);
  return element;
}

/** A long list, a page at a time. */
export function paged(items, render, spec = "ul.rows", size = PAGE) {
  const list = h(spec);
  const more = button("Show more", () => {
    const first = list.children.length;
    show();
    list.children[first].querySelector("a, button")?.focus();
  });
  function show() {
    list.append(...items.slice(list.children.length, list.children.length + size).map(render));
    more.hidden = list.children.length === items.length;
  }
  show();
  return h("div.paged", list, more);
}

/** A table scrolls within its own box, which the keyboard must be able to reach. */
export const wide = (table) => h("div.wide", { tabindex: 0, role: "group", "aria-label": "Table" }, table);
