// The API's reference: the routes and the types of /openapi.json.

import { get } from "./api.js";
import { inline } from "./markdown.js";
import { fill, h, section } from "./ui.js";

const LIMITS = ["default", "minimum", "maximum", "exclusiveMaximum", "maxLength", "minItems", "maxItems", "pattern"];

function typeOf({ $ref, anyOf, enum: values, const: only, items, type }) {
  const name = $ref?.split("/").pop();
  if (name) return h("a", { href: `#${name}` }, name);
  if (anyOf) return anyOf.map((one, at) => [at > 0 && " or ", typeOf(one)]);
  if (values || only) return (values ?? [only]).map((one) => JSON.stringify(one)).join(" or ");
  return items ? ["list of ", typeOf(items)] : (type ?? "any");
}

function entry(name, schema, note, description = schema.description) {
  const all = { ...schema.anyOf?.[0], ...schema };
  const notes = [note, ...LIMITS.map((key) => key in all && `${key} ${JSON.stringify(all[key])}`)].filter(Boolean);
  return h("li", h("code", name), ": ", typeOf(schema), " ", h("span.quiet", notes.length > 0 && `(${notes.join(", ")}) `, description && inline(description)));
}

const bodies = (name, content = {}) => Object.entries(content).map(([media, { schema = {} }]) => entry(name, schema, media));

function route(path, method, { description, parameters = [], requestBody, responses }) {
  const given = parameters.map((one) => entry(one.name, one.schema, `in the ${one.in}${one.required ? ", required" : ""}`));
  const list = h("ul", given, bodies("Body", requestBody?.content), bodies("Response", responses[200]?.content));
  return h("div.card", h("h3", `${method.toUpperCase()} ${path}`), h("p", inline(description ?? "")), list);
}

function shape([name, { description, properties = {}, required = [] }]) {
  const fields = Object.entries(properties).map(([key, schema]) => entry(key, schema, required.includes(key) && "required"));
  return h("div.card", { id: name }, h("h3", name), description && h("p", inline(description)), h("ul", fields));
}

const { info, paths, components } = await get("openapi.json");
fill(
  document.querySelector("main"),
  h("h1", `${info.title} ${info.version}`),
  h("p", info.summary, " If the server has tokens, send the header ", h("code", "Authorization: Bearer TOKEN"), ". An error is a ", typeOf({ $ref: "Failure" }), "."),
  section("Routes", Object.entries(paths).map(([path, methods]) => Object.entries(methods).map(([method, one]) => route(path, method, one)))),
  section("Types", Object.entries(components.schemas).map(shape)),
);
