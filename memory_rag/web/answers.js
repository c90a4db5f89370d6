// One answer, with its sources and all that is doubtful about it. A new one and a stored one look alike.

import { inline, isMarkdown, markdown } from "./markdown.js";
import { nameOf, openSource, placeOf, sourceButton, titled } from "./sources.js";
import { address, button, dialog, fill, h, say, tag } from "./ui.js";

const ENDINGS = {
  length: "The answer was cut off at the model's limit.",
  interrupted: "The answer broke off.",
  refused: "The model refused to answer, or its answer was filtered.",
  max_tool_rounds: "The model ran out of steps before it had finished.",
};
const STANDINGS = {
  changed: ["Changed", "A source has changed since this was answered. This is what was answered then."],
  gone: ["Gone", "A source is gone since this was answered. This is what was answered then."],
};
const REDACTED = "[Removed: this answer drew on something that has been forgotten.]";
const QUOTATION = /^"(.*)" \[(\d+)\]$/s;

/** A message of a transcript, in the form of the answer that it was. */
export function asAnswer({ content, citations, standings, metadata }) {
  const letters = [...content];
  const spans = Array.isArray(metadata.unsupported) ? metadata.unsupported.filter(Array.isArray) : [];
  const unsupported = spans.map((span) => letters.slice(...span).join(""));
  const { quoted_answer, stop_reason, sourceless, folder } = metadata;
  return { text: content, citations, standings, unsupported, quoted: quoted_answer === true, stop_reason, sourceless, folder };
}

export function showAnswer(element, answer, ...actions) {
  const { text, citations, standings = [], quoted } = answer;
  if (text === REDACTED) {
    return fill(element, h("p.notice", tag("Gone"), " What this answer drew on has been forgotten, and the answer with it."), h("div.actions", actions));
  }
  const numbered = (number) => citations.find((one) => one.number === Number(number));
  const mark = (number, words) => {
    const cited = numbered(number);
    return cited && button(String(number), () => openSource({ ...cited, words }), { kind: "mark", about: `source, ${cited.kind === "message" ? "a conversation" : nameOf(cited)}` });
  };
  const lines = quoted ? text.split("\n").map((line) => [line, ...(line.match(QUOTATION)?.slice(1) ?? [])]) : [];
  const quotation = ([line, words, number]) => {
    if (!words) return h("p.notice", line);
    // In code or plain text, an asterisk or an underscore stands for itself.
    const { kind, source } = numbered(number) ?? {};
    return h("blockquote", kind === "document" && isMarkdown(source) ? inline(words) : words, " ", mark(number, words));
  };
  const entry = (cited, at) => {
    const words = lines.find(([, , number]) => Number(number) === cited.number)?.[1];
    return h("li", { value: cited.number }, sourceButton({ ...cited, words }), " ", h("span.quiet", placeOf(cited)), " ", tag(STANDINGS[standings[at]]?.[0], "warm"));
  };
  const isNothing = quoted && answer.stop_reason === "nothing_found";
  const where = answer.folder ? ` in ${answer.folder}` : "";
  const why = h("a", { href: address(["search"], { q: answer.question?.slice(0, 500), in: answer.folder }) }, "find out why");
  return fill(
    element,
    Object.keys(STANDINGS).map((one) => standings.includes(one) && h("p.notice", STANDINGS[one][1])),
    isNothing ? h("p", `Nothing relevant was found${where}. Try other words, or `, why, ".") : quoted ? lines.map(quotation) : markdown(text, mark),
    doubts(answer, where).map((note) => h("p.notice", note)),
    citations.length > 0 && h("ol.cited", citations.map(entry)),
    h(
      "div.actions",
      quoted && !isNothing && h("span.quiet", "Quoted word for word: no model wrote this."),
      text.trim() && !isNothing && button("Copy", () => copy(answer), { kind: "link", about: text }),
      answer.sent && sentButton(answer.sent),
      actions,
    ),
  );
}

function doubts({ text, stop_reason, sourceless, unsupported = [], warnings = [] }, where) {
  const notes = [
    ENDINGS[stop_reason] ?? (!text.trim() && "The model's answer is empty."),
    sourceless && text.trim() && `Nothing was found${where} to back this answer. These are the model's own words.`,
    ...unsupported.map((one) => `Check this. Its source lacks a number, date or name in it: ${one}`),
    ...warnings,
  ];
  return [...new Set(notes.filter(Boolean))];
}

async function copy({ text, citations }) {
  if (!navigator.clipboard) throw new Error("The browser allows copying only on localhost or over HTTPS. Select the text instead.");
  const sources = (await Promise.all(citations.map(titled))).map((one) => `[${one.number}] ${[nameOf(one), placeOf(one)].filter(Boolean).join(", ")}`);
  await navigator.clipboard.writeText([text, sources.join("\n")].filter(Boolean).join("\n\n"));
  say(sources.length ? "Copied, with its sources." : "Copied.");
}

function sentButton(sent) {
  const roles = { system: "Instructions and passages", user: "You", assistant: "The model", tool: "A tool" };
  const show = () => dialog("What the model was sent", sent.map((one) => [h("h3", roles[one.role]), h("div.text", one.content)]));
  return button("What the model was sent", show, { kind: "link" });
}
