// One text, with its scores and its marks.

import { element } from "page/dom.js";

/** @import { Shown } from "page/data.js" */

/**
 * The text from `from` to `to`, with what was discarded from `from` on and before `until`.
 * @param {Shown} shown
 * @param {{from: number, to: number, until: number}} part
 */
function passage({ text, marks, discards, onset }, { from, to, until }) {
  /** @type {Map<number, (() => void)[]>} What happens at each place. */
  const events = new Map([[to, []]]);
  /** @type {(place: number, event: () => void) => void} */
  const at = (place, event) => {
    if (!events.has(place)) events.set(place, []);
    events.get(place)?.push(event);
  };

  const paragraph = element("p", "text");
  /** @type {Set<string>} */
  const open = new Set();
  for (const [start, end, mark] of marks) {
    if (Math.max(start, from) >= Math.min(end, to)) continue;
    at(Math.max(start, from), () => open.add(mark));
    at(Math.min(end, to), () => open.delete(mark));
  }
  for (const [place, discarded, by] of discards) {
    const struck = element("del", "", discarded);
    struck.dataset.by = by;
    if (place >= from && place < until) at(place, () => paragraph.append(struck));
  }
  if (onset !== null && onset >= from && onset < until) {
    const flag = element("span", "onset");
    flag.title = "The loop began here";
    at(onset, () => paragraph.append(flag));
  }

  let done = from;
  for (const [place, happenings] of [...events].sort(([a], [b]) => a - b)) {
    const piece = text.slice(done, place);
    if (piece) paragraph.append(open.size > 0 ? element("span", [...open].join(" "), piece) : piece);
    done = place;
    for (const happen of happenings) happen();
  }
  return paragraph;
}

/**
 * Where two texts part, at the start of a word if there is one near.
 * @param {string} first
 * @param {string} second
 */
export function parting(first, second) {
  let place = 0;
  for (const character of first) {
    if (!second.startsWith(character, place)) break;
    place += character.length;
  }
  if (first === second) return place;
  const word = /\s?[\p{Script=Latin}\p{Script=Cyrillic}\p{N}]{0,30}$/u;
  return place - (first.slice(Math.max(0, place - 31), place).match(word)?.[0].length ?? 0);
}

/** @param {string} text */
function copyButton(text) {
  const button = element("button", "", "Copy");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Select it to copy";
    }
  });
  return button;
}

/**
 * @param {(Node | string)[]} name The arm's marker and name.
 * @param {Shown} shown
 * @param {string[]} titles Those of its scores.
 * @param {number} [partsAt] Where it parts from the text beside it.
 */
export function card(name, shown, titles, partsAt) {
  const badges = shown.badges.map(([text, kind]) => element("span", `badge ${kind}`, text));
  const scores = shown.scores.flatMap((score, index) =>
    score ? [element("span", "", `${titles[index]} `, element("b", "", score))] : [],
  );
  const header = element(
    "header",
    "",
    element("div", "title", element("h3", "", ...name), ...badges, copyButton(shown.text)),
    element("div", "scores", ...scores),
    shown.prompt === null ? "" : element("blockquote", "", shown.prompt),
  );
  const rest = passage(shown, { from: partsAt ?? 0, to: shown.text.length, until: Infinity });
  if (partsAt === undefined) return element("article", "", header, rest);
  const shared = passage(shown, { from: 0, to: partsAt, until: partsAt });
  shared.classList.add("shared");
  rest.classList.add("parted");
  return element("article", "", header, shared, rest);
}
