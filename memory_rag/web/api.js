// Calls to the server, for the person in view and with the token that was given.

const TOKEN = "memory-rag token";

/**
 * `me` is what /me answered. `user` is whom the page acts for, or null for nobody.
 * `groups` are all that the token reaches, and `readable` those that the person in view reads.
 */
export const state = { me: null, user: null, groups: [], readable: [] };

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => (value ? sessionStorage.setItem(TOKEN, value) : sessionStorage.removeItem(TOKEN)),
};

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A name as one part of a path. Encoded slashes keep a browser from resolving "a/../b". */
export const part = encodeURIComponent;

/** The query of a route that reads. A user's token names its own groups. */
export const reader = () => ({ user: state.user, groups: state.me.user ? [] : state.readable.slice(0, 50) });

/** The query of a route that changes what a scope such as "group:ops" owns. */
export function ownerOf(scope) {
  const [, kind, name] = scope.match(/^(user|group):(.*)$/s) ?? [];
  return kind ? { [kind]: name } : {};
}

/** The query of a route that reads one document of a scope, or with no scope the nearest of that name. */
export const readerOf = (owner) => (owner ? { user: state.user, groups: ownerOf(owner).group, owner } : reader());

export const mayChange = (scope) => !state.me.user || scope !== "shared";

export function queryString(values) {
  const pairs = Object.entries(values).flatMap(([key, value]) => [value ?? []].flat().map((one) => [key, one]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value !== "")).toString();
  return text && `?${text}`;
}

export async function request(method, path, { query = {}, body, signal } = {}) {
  const isJson = body && !(body instanceof FormData);
  const headers = {
    ...(token.get() && { Authorization: `Bearer ${token.get()}` }),
    ...(isJson && { "Content-Type": "application/json" }),
  };
  let response;
  try {
    const sent = { method, headers, signal, body: isJson ? JSON.stringify(body) : body, cache: "no-store" };
    response = await fetch(path + queryString(query), sent);
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new ApiError(0, "The server cannot be reached. Check that it is still running, then try again.");
  }
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  throw new ApiError(response.status, failure?.error?.message ?? `The server answered ${response.status}.`);
}

export const call = async (method, path, query, body) => (await request(method, path, { query, body })).json();
export const get = (path, query) => call("GET", path, query);
export const post = (path, query, body) => call("POST", path, query, body);

/** The server-sent events of a response, each as [name, data]. */
export async function* events(response) {
  const stream = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let held = "", read; !(read = await stream.read()).done; ) {
    const blocks = (held + read.value).split("\n\n");
    held = blocks.pop();
    for (const block of blocks) yield [block.match(/^event: (.*)/m)[1], JSON.parse(block.match(/^data: (.*)/m)[1])];
  }
}

export function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export async function downloadOriginal(source, owner) {
  download(await (await request("GET", `originals/${part(source)}`, { query: readerOf(owner) })).blob(), source.split("/").pop());
}

export async function downloadText(source, owner) {
  const name = source.split("/").pop();
  download(new Blob([(await get(`documents/${part(source)}`, readerOf(owner))).text]), /\.(txt|md|jsonl)$/.test(name) ? name : `${name}.txt`);
}
