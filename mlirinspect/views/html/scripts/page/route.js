// What is shown lives in the URL, as in `#ir?step=9&line=120`, and nowhere else.

export function route() {
  const [view, query = ""] = location.hash.slice(1).split(/\?(.*)/);
  return { ...Object.fromEntries(new URLSearchParams(query)), view };
}

export function link({ view, ...parameters }) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `#${view}?${new URLSearchParams(given)}` : `#${view}`;
}

/** Small moves, such as typing, `replace` the URL so that they do not fill the history. */
export function go(target, { replace = false } = {}) {
  if (replace) location.replace(link(target));
  else location.hash = link(target);
}

export const change = (changes, options) => go({ ...route(), ...changes }, options);
export const linkWith = (changes) => link({ ...route(), ...changes });
