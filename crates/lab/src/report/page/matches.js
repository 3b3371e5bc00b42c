// Which prompts a view keeps, and in what order.

/** @import { Texts } from "page/data.js" */

/** @typedef {{unit: number, arm: number, value: number | null}} Match A prompt, and the arm that stands for it. */

export class Matcher {
  /** @type {{query: string, hits: Promise<boolean[][]>} | undefined} */
  #search;

  /** @param {Texts} texts */
  constructor(texts) {
    this.texts = texts;
  }

  /**
   * @param {URLSearchParams} view
   * @param {number[]} arms Those to look in.
   */
  async matches(view, arms) {
    const [sort, filter, hits] = await Promise.all([
      this.texts.measure(view.get("sort")),
      this.texts.measure(view.get("filter")),
      this.#hits(view.get("q") ?? ""),
    ]);
    const least = Number(view.get("min") ?? -Infinity);
    const most = Number(view.get("max") ?? Infinity);
    /** @type {(arm: number, unit: number) => boolean} */
    const isKept = (arm, unit) => {
      if (hits && !hits[unit]?.[arm]) return false;
      if (!filter) return true;
      const value = filter.values[arm][unit];
      return value !== null && value >= least && value <= most;
    };
    const sign = sort?.lowest_is_worst === (view.get("order") === "best") ? -1 : 1;
    /** @type {(a: Match, b: Match) => number} Texts with no value come last. */
    const order = (a, b) =>
      a.value === null || b.value === null
        ? Number(a.value === null) - Number(b.value === null)
        : sign * (a.value - b.value);

    /** @type {Match[]} */
    const matches = [];
    for (const unit of this.texts.index.labels.keys()) {
      const kept = arms.filter((arm) => isKept(arm, unit));
      const own = kept.map((arm) => ({ unit, arm, value: sort?.values[arm][unit] ?? null }));
      if (own.length > 0) matches.push(own.sort(order)[0]);
    }
    return matches.sort(order);
  }

  /** @param {string} query */
  #hits(query) {
    if (query === "") return undefined;
    if (this.#search?.query !== query) {
      this.#search = { query, hits: Promise.resolve().then(() => this.#scan(query)) };
    }
    return this.#search.hits;
  }

  /**
   * By unit, and then by arm. It gives up once another search has begun.
   * @param {string} query
   */
  async #scan(query) {
    const { labels } = this.texts.index;
    const wanted = query.toLowerCase();
    /** @type {(text: string) => boolean} */
    const has = (text) => text.toLowerCase().includes(wanted);
    /** @type {boolean[][]} */
    const hits = [];
    for (let block = 0; hits.length < labels.length && this.#search?.query === query; block++) {
      for (const { prompt, texts } of await this.texts.block(block)) {
        const isInAll = has(labels[hits.length]) || has(prompt);
        hits.push(texts.map((shown) => shown !== null && (isInAll || has(shown.text))));
      }
    }
    return hits;
  }
}
