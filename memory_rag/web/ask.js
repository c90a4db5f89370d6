// The chat, with its earlier conversations.

import { ApiError, events, get, part, reader, request, state } from "./api.js";
import { forget } from "./forget.js";
import { markdown } from "./markdown.js";
import { nameOf, openSource, placeOf, sourceButton } from "./sources.js";
import { address, button, dialog, empty, field, fill, go, h, options, paged, problem, refresh, say } from "./ui.js";

const PAGE = 12;
const ENDINGS = { length: "The answer was cut off at the model's limit.", interrupted: "The answer broke off." };

export async function ask({ name, signal }) {
  const [{ sessions }, { folders }, { total }] = await Promise.all([
    get("sessions", { user: state.user }),
    get("folders", reader()),
    get("documents", { ...reader(), limit: 1 }),
  ]);
  const log = h("div.log");
  const list = h("details.sessions", { open: matchMedia("(min-width: 50rem)").matches });
  const title = h("h1", name ?? "Ask");
  const removal = button("Forget conversation", () => forget("Forget this conversation", { user: state.user }, { session: name }, () => go(address(["ask"]))));
  const listSessions = () => {
    fill(list, h("summary", "Conversations"), sessionList(sessions, name));
    removal.hidden = !sessions.includes(name);
  };
  listSessions();
  if (name) await showEarlier(log, name);
  if (!log.children.length) log.append(welcome(total));

  async function send(question, folder, stopped) {
    const session = (name ??= freeName(sessions));
    log.querySelector(".empty")?.remove();
    const answer = h("div.answer", { "aria-busy": "true" }, h("p.quiet", "Looking…"));
    const asked = questionBox(question, folder);
    log.append(asked, answer);
    answer.scrollIntoView({ block: "center" });
    history.replaceState(null, "", address(["ask", session]));
    const [body, here, owner] = [{ message: question, stream: true, show_request: true, sources: folder ? [folder] : null }, location.hash, { user: state.user }];
    const stored = await stream(answer, session, body, stopped);
    if (signal.aborted) { // The view was left meanwhile.
      if (location.hash === here) refresh();
      say(stored ? "Your answer is ready, under Ask." : `No answer came to “${question.slice(0, 200)}”. Ask again.`, !stored);
    } else if (stored) {
      if (!sessions.includes(session)) sessions.unshift(session);
      fill(title, session);
      listSessions();
      const offer = ({ messages }) => {
        asked.append(...messages.filter((one) => one.content === question).slice(0, 1).map(forgetButton));
        if (messages[0]?.role === "assistant") answer.lastChild.append(forgetButton(messages[0]));
      };
      get(`sessions/${part(session)}/messages`, { ...owner, order: "newest", limit: 2 }).then(offer, () => {});
    }
    return stored;
  }

  const actions = [removal, button("New conversation", () => go(address(["ask"])))];
  return h("div.chat", h("div.talk", h("div.row", title, h("div.actions", actions)), log, composer(folders, send)), list);
}

/** A conversation is named by its time: a name made of its words would outlast forgetting them. */
function freeName(sessions) {
  const now = new Date().toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }).replace(/\s/g, " ");
  return sessions.includes(now) ? `${now} (${sessions.length})` : now;
}

function sessionList(sessions, current) {
  if (!sessions.length) return h("p.quiet", "They will be kept here.");
  return paged(sessions, (one) => h("li", sessionLink(one, one === current)), "ul.links");
}

/** The name may be only a time, so the first question is shown with it. */
export function sessionLink(name, isCurrent) {
  const opening = h("span.opening");
  const show = ({ messages }) => fill(opening, messages.find((one) => one.role === "user")?.content?.slice(0, 200));
  get(`sessions/${part(name)}/messages`, { user: state.user, limit: 2 }).then(show, () => opening.remove());
  return h("a", { href: address(["ask", name]), "aria-current": isCurrent && "page" }, name, opening);
}

const questionBox = (text, folder, action) => h("div.question", h("p", text), folder && h("p.quiet", `In ${folder}`), action);

const forgetButton = ({ id, content }) =>
  button("Forget", () => forget("Forget this message", { user: state.user }, { message: id }), { kind: "link", about: content });

function welcome(documents) {
  const how = state.me.model ? `${state.me.model} writes the answers, and cites its sources.` : "No model is set up, so answers are quotations.";
  if (documents) return empty("What would you like to know?", `Ask about your documents, or about what was said before. ${how}`);
  return empty("There is nothing to ask about yet", h("a", { href: address(["documents"]) }, "Add some documents"), ` first. ${how}`);
}

function composer(folders, send) {
  const input = h("textarea", { rows: 2, required: true, placeholder: "Ask a question", "aria-label": "Your question" });
  const folder = h("select", options([["", "Everything"], ...folders.map((one) => [one, one])]));
  const submit = h("button.primary", "Ask");
  let running = null;
  const stop = button("Stop", () => running?.abort());
  const element = h("form.composer", input, h("div.row", field("Look in", folder), h("div.actions", stop, submit)));
  const show = () => ([stop.hidden, submit.hidden] = [!running, Boolean(running)]);
  show();
  input.onkeydown = (event) => {
    if (event.key === "Escape") running?.abort();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    element.requestSubmit();
  };
  element.onsubmit = async (event) => {
    event.preventDefault();
    const question = input.value.trim();
    if (running || !question) return;
    [running, input.value] = [new AbortController(), ""];
    show();
    input.focus();
    if (!(await send(question, folder.value, running.signal))) input.value ||= question;
    running = null;
    show();
    input.focus();
  };
  return element;
}

/** Writes the answer as it comes. Gives whether it came whole. */
async function stream(element, session, body, signal) {
  let text = "";
  try {
    const response = await request("POST", `sessions/${part(session)}/chat`, { query: reader(), body, signal });
    for await (const [kind, data] of events(response)) {
      if (kind === "error") throw new ApiError(502, data.error.message);
      if (kind === "text") fill(element, markdown((text += data.text)));
      if (kind !== "answer") continue;
      showAnswer(element, data, !state.me.model);
      element.setAttribute("role", "status");
      element.scrollIntoView({ block: "nearest" });
      return true;
    }
    throw new ApiError(0, "The answer broke off.");
  } catch (error) {
    const again = "Nothing was saved. Your question is back in the box, to ask again.";
    const note = signal.aborted ? h("p.notice", `Stopped. ${again}`) : problem({ message: `${error.message} ${again}` });
    fill(element, markdown(text), note);
    return false;
  } finally {
    element.removeAttribute("aria-busy");
  }
}

function showAnswer(element, answer, isQuoted, ...actions) {
  const mark = (number) => {
    const cited = answer.citations.find((one) => one.number === number);
    return cited && button(String(number), () => openSource(cited), { kind: "mark", about: `source, ${nameOf(cited)}` });
  };
  const quotation = (line) =>
    line.startsWith('"')
      ? h("blockquote", line.replace(/^"|" \[\d+\]$/g, ""), " ", mark(Number(line.match(/(\d+)\]$/)?.[1])))
      : h("p.notice", line);
  const text = !isQuoted ? markdown(answer.text, mark) : answer.text.split("\n").map(quotation);
  const unsupported = (answer.unsupported ?? []).map((one) => `Check this. Its source lacks a number, date or name in it: ${one}`);
  const notes = [ENDINGS[answer.stop_reason], ...unsupported, ...(answer.warnings ?? [])].filter(Boolean);
  const isEmpty = isQuoted && !answer.citations.length;
  fill(
    element,
    isEmpty ? h("p", "Nothing relevant was found. Try other words, or ", h("a", { href: address(["search"]) }, "find out why"), ".") : text,
    notes.map((note) => h("p.notice", note)),
    answer.citations.length > 0 &&
      h("ol.cited", answer.citations.map((one) => h("li", { value: one.number }, sourceButton(one), " ", h("span.quiet", placeOf(one))))),
    h("div.actions", isQuoted && !isEmpty && h("span.quiet", "Quoted word for word: no model wrote this."), answer.sent && sentButton(answer.sent), actions),
  );
}

function sentButton(sent) {
  const roles = { system: "Instructions and passages", user: "You", assistant: "The model", tool: "A tool" };
  const show = () => dialog("What the model was sent", sent.map((one) => [h("h3", roles[one.role]), h("div.text", one.content)]));
  return button("What the model was sent", show, { kind: "link" });
}

/** Puts the page of messages before `cursor` at the top of the log. */
async function showEarlier(log, session, cursor) {
  const path = `sessions/${part(session)}`;
  const page = await get(`${path}/messages`, { user: state.user, order: "newest", limit: PAGE, cursor });
  const said = page.messages.reverse().filter((one) => ["user", "assistant"].includes(one.role) && one.content);
  const shown = said.map((message, at) => {
    const action = forgetButton(message);
    const answer = h("div.answer");
    if (message.role === "assistant") {
      showAnswer(answer, { text: message.content, citations: message.citations }, false, action);
      return answer;
    }
    const question = questionBox(message.content, message.metadata.asked_in?.[0], action);
    if (state.me.model || said[at + 1]?.role === "assistant" || (cursor && !said[at + 1] && log.firstChild?.matches(".answer"))) return question;
    get(`${path}/quotations`, { ...reader(), position: message.position }).then(
      (found) => showAnswer(answer, found, true),
      (error) => fill(answer, problem(error)),
    );
    return [question, fill(answer, h("p.quiet", "Looking…"))];
  });
  const more = button("Show earlier messages", () => {
    more.remove();
    return showEarlier(log, session, page.next_cursor);
  });
  log.prepend(...[page.next_cursor ? more : [], shown].flat(2));
}
