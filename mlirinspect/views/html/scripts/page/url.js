// A view's state as the end of a URL: `{ view: "ir", step: "9" }` is `#ir?step=9`.

export function parse(hash) {
  const [view, query = ""] = hash.slice(1).split(/\?(.*)/);
  return { ...Object.fromEntries(new URLSearchParams(query)), view: view || "overview" };
}

/** Parameters that are absent or empty are left out. Commas, colons and slashes stay readable. */
export function link({ view, ...parameters }) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  const query = `${new URLSearchParams(given)}`.replace(/%2C|%3A|%2F/g, decodeURIComponent);
  return query ? `#${view}?${query}` : `#${view}`;
}
