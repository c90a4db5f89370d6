// The chat, with its earlier conversations.

import { asAnswer, showAnswer } from "./answers.js";
import { ApiError, events, get, part, reader, request, state } from "./api.js";
import { forget } from "./forget.js";
import { markdown } from "./markdown.js";
import { freeName, rename, sessionList } from "./sessions.js";
import { folderChoices } from "./sources.js";
import { address, button, empty, field, fill, go, h, options, problem, readdress, say } from "./ui.js";

const PAGE = 12;
const NEAR_END = 120; // Pixels. A reader who has scrolled further up than this is left there.
const SETTLING_MS = 1500;

/** By the conversation's address: the view in which an answer is being written, and what was typed but not sent. */
const [writing, drafts] = [new Map(), new Map()];

export async function ask({ name, query }) {
  const { user } = state;
  const key = () => JSON.stringify([user, name]);
  if (writing.has(key())) return writing.get(key());
  const reading = reader();
  const [{ sessions }, { folders }, { total }] = await Promise.all([
    get("sessions", { user }),
    get("folders", reading),
    get("documents", { ...reading, limit: 1 }),
  ]);
  const transcript = (more) => get(`sessions/${part(name)}/messages`, { ...reading, order: "newest", check: true, ...more });
  const [log, title] = [h("div.log"), h("h1", "Ask")];
  const list = h("details.sessions", { open: matchMedia("(min-width: 50rem)").matches });
  const own = [
    button("Rename", () => rename(name, title.textContent), { kind: "link" }),
    button("Forget conversation", () => forget("Forget this conversation", { user }, { session: name }, () => go(address(["ask"]))), { kind: "link" }),
  ];
  const retitle = (page) => {
    fill(title, page?.title ?? (sessions.includes(name) ? name : "Ask"));
    fill(list, h("summary", "Conversations"), sessionList(sessions, name));
    for (const one of own) one.hidden = !sessions.includes(name);
  };
  const newest = name && (await showEarlier(log, transcript, name));
  let seen = newest?.messages[0]?.position ?? 0;
  retitle(newest);
  if (!log.children.length) log.append(welcome(total));
  const isShown = () => view.closest("main:not([aria-busy])");
  const locate = (folder) => isShown() && readdress(address(name ? ["ask", name] : ["ask"], { in: folder }));

  /** Shows the turn as it is stored, and gives whether it is. `live` has what only the stream tells. */
  async function showStored(question, asked, answer, live) {
    const page = await transcript({ limit: 2 });
    const [reply, said] = page.messages;
    if (!(reply?.position > seen && reply.role === "assistant" && said?.content === question)) return false;
    seen = reply.position;
    if (!sessions.includes(name)) sessions.unshift(name);
    following(answer, () => {
      if (state.user === user) retitle(page);
      asked.append(forgetButton(said));
      showAnswer(answer, { ...asAnswer(reply), question, sent: live?.sent, warnings: live?.warnings }, forgetButton(reply));
    });
    return true;
  }

  async function send(question, folder, stopped) {
    name ??= freeName(sessions);
    writing.set(key(), view);
    log.querySelector(".empty")?.remove();
    const [asked, answer] = [questionBox(question, folder), h("div.answer", { "aria-busy": "true", "aria-live": "polite" }, h("p.quiet", "Looking…"))];
    log.append(asked, answer);
    scrollTo(0, document.body.scrollHeight);
    locate(folder);
    const body = { message: question, stream: true, show_request: true, folder: folder || null };
    // Quotations come at once, and are stored whether or not anyone waits for them.
    const { live, failure, text } = await stream(answer, name, { query: reading, body, signal: state.me.model ? stopped : undefined });
    const check = () => showStored(question, asked, answer, live).catch(() => false);
    const isStored = await check();
    if (live && !isStored) showAnswer(answer, { ...live, question, folder });
    const isAnswered = isStored || Boolean(live);
    if (!isAnswered) {
      const again = "Your question is back in the box, to ask again.";
      const note = stopped.aborted ? h("p.notice", `Stopped. ${again}`) : problem({ message: `${failure.message} ${again}` });
      following(answer, () => fill(answer, markdown(text, () => null), note));
      // The model may have finished just as it was stopped. Then the server is still storing its answer.
      if (stopped.aborted) setTimeout(() => answer.isConnected && answer === log.lastChild && check(), SETTLING_MS);
    }
    answer.removeAttribute("aria-busy");
    writing.delete(key());
    if (!isShown()) say(isAnswered ? "Your answer is ready, under Ask." : `No answer came to “${question.slice(0, 200)}”. Ask again.`, !isAnswered);
    return isAnswered;
  }

  const chosen = query.in ?? newest?.messages[0]?.metadata.folder ?? "";
  const folder = h("select", { value: chosen, onchange: () => locate(folder.value) }, options(folderChoices(folders, chosen)));
  const actions = h("div.actions", own, button("New conversation", () => go(address(["ask"]))));
  const view = h("div.chat", h("div.talk", h("div.row", title, actions), log, composer(folder, send, key)), list);
  return view;
}

/** Makes a change, and keeps the end of the conversation in sight if it was. */
function following(element, change) {
  const wasAtEnd = document.documentElement.scrollHeight - scrollY - innerHeight < NEAR_END;
  change();
  if (wasAtEnd && element.isConnected) scrollTo(0, document.body.scrollHeight);
}

const questionBox = (text, folder, action) => h("div.question", h("p", text), folder && h("p.quiet", `In ${folder}`), action);

const forgetButton = ({ id, content }) =>
  button("Forget", () => forget("Forget this message", { user: state.user }, { message: id }), { kind: "link", about: content });

function welcome(documents) {
  const how = state.me.model ? `${state.me.model} writes the answers, and cites its sources.` : "No model is set up, so answers are quotations.";
  if (documents) return empty("What would you like to know?", `Ask about your documents, or about what was said before. ${how}`);
  const steps = [
    [h("a", { href: address(["documents"]) }, "Add some documents"), ": PDFs, Office files, mail or notes."],
    "Ask a question here, in your own words.",
    "Open a citation to see the source beside the answer.",
  ];
  return h("div.empty", h("p.lead", "There is nothing to ask about yet"), h("ol.steps", steps.map((step) => h("li", step))), h("p.quiet", how));
}

function composer(folder, send, key) {
  const input = h("textarea", { rows: 2, required: true, placeholder: "Ask a question", "aria-label": "Your question", value: drafts.get(key()) ?? "" });
  const submit = h("button.primary", "Ask");
  let running = null;
  const stop = button("Stop", () => running?.abort());
  const element = h("form.composer", input, h("div.row", field("Look in", folder), h("div.actions", stop, submit)));
  const show = () => {
    const hadFocus = element.contains(document.activeElement);
    [stop.hidden, submit.hidden] = [!running, Boolean(running)];
    drafts.set(key(), input.value);
    if (hadFocus) input.focus({ preventScroll: true });
  };
  show();
  input.oninput = () => drafts.set(key(), input.value);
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
    if (!(await send(question, folder.value, running.signal))) input.value = [question, input.value].filter(Boolean).join("\n");
    running = null;
    show();
  };
  return element;
}

/** Writes the answer as it comes. Gives it whole as `live`, or else the `failure` and the `text` so far. */
async function stream(element, session, sent) {
  let [text, frame] = ["", 0];
  const draw = () => following(element, () => fill(element, markdown(text, () => null)));
  try {
    for await (const [kind, data] of events(await request("POST", `sessions/${part(session)}/chat`, sent))) {
      if (kind === "error") throw new ApiError(502, data.error.message);
      if (kind === "answer") return { live: data };
      text += data.text;
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(draw);
    }
    throw new ApiError(0, "The answer broke off.");
  } catch (failure) {
    return { failure, text };
  } finally {
    cancelAnimationFrame(frame);
  }
}

/** Puts the page of messages before `cursor` at the top of the log, and gives it. */
async function showEarlier(log, transcript, session, cursor) {
  const page = await transcript({ limit: PAGE, cursor });
  const said = page.messages.filter((one) => (one.role === "user" ? one.content : one.role === "assistant" && !one.tool_calls.length)).reverse();
  const shown = said.map((message, at) => {
    const [before, next] = [said[at - 1], said[at + 1]];
    if (message.role === "assistant") return showAnswer(h("div.answer"), { ...asAnswer(message), question: before?.content }, forgetButton(message));
    const question = questionBox(message.content, next?.metadata.folder ?? message.metadata.asked_in?.[0], forgetButton(message));
    const isAnswered = next ? next.role === "assistant" : cursor && log.firstChild?.matches(".answer");
    return [question, !isAnswered && !state.me.model && unanswered(session, message)];
  });
  const more = button("Show earlier messages", async () => {
    more.remove();
    await showEarlier(log, transcript, session, page.next_cursor);
    log.querySelector("button")?.focus({ preventScroll: true });
  });
  log.prepend(...[page.next_cursor && more, shown].flat(2).filter(Boolean));
  return page;
}

/** For a message that has no stored answer. Today's is found only on request, and says that it is today's. */
function unanswered(session, { position, content }) {
  const find = async () => {
    const found = await get(`sessions/${part(session)}/quotations`, { ...reader(), position });
    const answer = showAnswer(h("div.answer", { tabindex: -1 }), { ...found, question: content });
    answer.prepend(h("p.notice", "These are today's quotations. What was answered then was not kept."));
    offer.replaceWith(answer);
    answer.focus();
  };
  const offer = h("p.quiet", "No answer is stored. ", button("Find today's", find, { kind: "link", about: content }));
  return offer;
}
