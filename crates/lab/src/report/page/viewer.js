// The text viewer. Its controls only change the address, and it shows whatever the address says.

import { addressWith, currentView, go } from "page/address.js";
import { card, parting } from "page/cards.js";
import { element, find } from "page/dom.js";
import { Matcher } from "page/matches.js";

/** @import { Texts, Unit } from "page/data.js" */
/** @import { Match } from "page/matches.js" */

const MATCHES_SHOWN = 8;
/** The controls whose value is the address's key of the same name. */
const FIELDS = ["q", "sort", "order", "filter", "min", "max", "of"];

export class Viewer {
  /** Counts the views asked for, so that a slow one does not replace a later one. */
  #latest = 0;

  /**
   * @param {HTMLElement} root
   * @param {Texts} texts
   */
  constructor(root, texts) {
    this.root = root;
    this.texts = texts;
    this.matcher = new Matcher(texts);
    this.boxes = [...root.querySelectorAll("input")].filter((input) => input.name === "arm");
    this.discards = find(root, "[name=discards]", HTMLInputElement);
    this.place = find(root, "output", HTMLOutputElement);

    const { arms, measures } = texts.index;
    for (const name of ["sort", "filter"]) {
      this.#field(name).append(...measures.map((measure) => new Option(measure.title, measure.name)));
    }
    this.#field("of").append(...arms.map((arm) => new Option(arm, arm)));
    this.#listen();
  }

  /** @param {string} name */
  #field(name) {
    return /** @type {HTMLInputElement | HTMLSelectElement} */ (find(this.root, `[name=${name}]`, HTMLElement));
  }

  /** @param {string} name */
  #button(name) {
    return find(this.root, `button[name=${name}]`, HTMLButtonElement);
  }

  #listen() {
    const { arms } = this.texts.index;
    /** @type {(chosen: string[]) => void} */
    const choose = (chosen) => {
      const of = chosen.find((arm) => arm === currentView().get("of"));
      go({ arm: chosen.length === arms.length ? [] : chosen, of });
    };
    for (const box of this.boxes) {
      box.addEventListener("change", () => {
        // Some arm must stay.
        box.checked ||= !this.boxes.some((other) => other.checked);
        choose(arms.filter((_, arm) => this.boxes[arm].checked));
      });
    }
    this.#button("all").addEventListener("click", () => choose(arms));
    this.#button("baseline").addEventListener("click", () => choose(arms.slice(0, 1)));
    for (const name of FIELDS) {
      this.#field(name).addEventListener("change", () => go({ [name]: this.#field(name).value, prompt: "" }));
    }
    for (const button of ["back", "forward"].map((name) => this.#button(name))) {
      button.addEventListener("click", () => go({ prompt: button.value }));
    }
    this.discards.addEventListener("change", () => go({ discards: this.discards.checked ? "" : "hidden" }));
    find(this.root, "form", HTMLFormElement).addEventListener("submit", (event) => event.preventDefault());
  }

  /** @param {URLSearchParams} view */
  async show(view) {
    const number = ++this.#latest;
    const { arms, labels } = this.texts.index;
    const named = [...arms.keys()].filter((arm) => view.getAll("arm").includes(arms[arm]));
    const chosen = named.length > 0 ? named : [...arms.keys()];
    const only = chosen.filter((arm) => arms[arm] === view.get("of"));
    this.#showControls(view, chosen);

    this.root.ariaBusy = "true";
    if (view.has("q")) this.place.value = "Searching…";
    const matches = await this.matcher.matches(view, only.length > 0 ? only : chosen);
    const asked = labels.indexOf(view.get("prompt") ?? "");
    const unit = asked >= 0 ? asked : matches[0]?.unit;
    const texts = unit === undefined ? undefined : await this.texts.unit(unit);
    if (number !== this.#latest) return;

    const position = matches.findIndex((match) => match.unit === unit);
    const isSelective = ["q", "sort", "filter"].some((key) => view.has(key)) && chosen.length > 1;
    this.#showMatches(matches, position, isSelective);
    this.#showTexts(texts, chosen, isSelective ? matches[position]?.arm : undefined);
    this.root.ariaBusy = "false";
  }

  /**
   * @param {URLSearchParams} view
   * @param {number[]} chosen
   */
  #showControls(view, chosen) {
    for (const [arm, box] of this.boxes.entries()) box.checked = chosen.includes(arm);
    for (const name of FIELDS) this.#field(name).value = view.get(name) ?? "";
    this.#field("order").disabled = !view.has("sort");
    for (const name of ["min", "max"]) this.#field(name).disabled = !view.has("filter");
    this.discards.checked = !view.has("discards");
    this.root.classList.toggle("hide-discards", view.has("discards"));
  }

  /** @param {number} arm */
  #marker(arm) {
    return this.boxes[arm]?.nextSibling?.cloneNode(true) ?? "";
  }

  /**
   * @param {Match[]} matches
   * @param {number} position Of the prompt that is shown, or -1.
   * @param {boolean} namesArms
   */
  #showMatches(matches, position, namesArms) {
    const { arms, labels } = this.texts.index;
    const count = matches.length.toLocaleString("en");
    this.place.value = position < 0 ? `${count} prompts match` : `${position + 1} of ${count}`;
    for (const [name, step] of Object.entries({ back: -1, forward: 1 })) {
      const next = matches[position + step];
      this.#button(name).disabled = next === undefined;
      this.#button(name).value = next === undefined ? "" : labels[next.unit];
    }

    const first = Math.max(0, position - (position % MATCHES_SHOWN));
    const items = matches.slice(first, first + MATCHES_SHOWN).map(({ unit, arm, value }, offset) => {
      const link = element("a", "", namesArms ? this.#marker(arm) : "", labels[unit]);
      if (value !== null) link.append(" ", element("b", "", String(value)));
      if (namesArms) link.title = arms[arm];
      link.href = addressWith({ prompt: labels[unit] });
      link.ariaCurrent = String(first + offset === position);
      return element("li", "", link);
    });
    find(this.root, ".matches", HTMLElement).replaceChildren(...items);
  }

  /**
   * @param {Unit | undefined} unit
   * @param {number[]} chosen
   * @param {number | undefined} matched The arm for whose text the prompt was kept.
   */
  #showTexts(unit, chosen, matched) {
    const { arms, scores } = this.texts.index;
    const present = chosen.flatMap((arm) => (unit?.texts[arm] ? [{ arm, shown: unit.texts[arm] }] : []));
    const partsAt = present.length === 2 ? parting(present[0].shown.text, present[1].shown.text) : undefined;
    if (partsAt === undefined) present.sort((a, b) => Number(b.arm === matched) - Number(a.arm === matched));
    const cards = present.map(({ arm, shown }) => {
      const made = card([this.#marker(arm), arms[arm]], shown, scores, partsAt);
      made.classList.toggle("matched", arm === matched);
      return made;
    });
    find(this.root, ".prompt", HTMLElement).textContent = unit?.prompt ?? "";
    const grid = find(this.root, ".cards", HTMLElement);
    grid.classList.toggle("pair", partsAt !== undefined);
    grid.replaceChildren(...cards);
  }
}
