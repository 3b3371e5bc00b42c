// The view lives in the address's fragment, so that Back, reload and a pasted link all work.

/** @typedef {Record<string, string | string[] | undefined>} Changes An empty value removes its key. */

export function currentView() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * @param {Changes} changes
 * @param {URLSearchParams} [from]
 */
export function addressWith(changes, from = currentView()) {
  const view = new URLSearchParams(from);
  for (const [key, values] of Object.entries(changes)) {
    view.delete(key);
    for (const value of [values].flat()) {
      if (value) view.append(key, value);
    }
  }
  return `#${view}`;
}

/** @param {Changes} changes */
export function go(changes) {
  const address = addressWith(changes);
  // A browser takes an empty fragment for the top of the page.
  location.hash = address === "#" ? "#at=" : address;
}
