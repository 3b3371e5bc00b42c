// Opens the compressed blocks at the end of the page. `viewer.rs` writes these types.

/**
 * @typedef {object} Index
 * @property {string[]} arms
 * @property {string[]} labels By unit.
 * @property {Measure[]} measures
 * @property {string[]} scores The titles of each text's scores.
 * @property {number} units_per_block
 *
 * @typedef {{name: string, title: string, lowest_is_worst: boolean}} Measure
 * @typedef {{prompt: string, texts: (Shown | null)[]}} Unit
 * @typedef {"repeat" | "inserted" | "shock" | "unread"} Mark
 *
 * @typedef {object} Shown
 * @property {string} text
 * @property {string | null} prompt Only where it differs from the unit's.
 * @property {[text: string, kind: string][]} badges
 * @property {string[]} scores
 * @property {[start: number, end: number, mark: Mark][]} marks
 * @property {[at: number, text: string, by: string][]} discards
 * @property {number | null} onset
 *
 * @typedef {(number | null)[][]} Values By arm, and then by unit.
 */

/**
 * @param {string} model
 * @param {string} name
 * @returns {Promise<unknown>}
 */
export function unpack(model, name) {
  const binary = atob(document.getElementById(`block-${model}-${name}`)?.textContent ?? "");
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"))).json();
}

/** One model's texts. */
export class Texts {
  /** @type {Map<number, Promise<unknown>>} */
  #values = new Map();

  /**
   * @param {string} model
   * @param {Index} index
   */
  constructor(model, index) {
    this.model = model;
    this.index = index;
  }

  /** @param {string} model */
  static async open(model) {
    return new Texts(model, /** @type {Index} */ (await unpack(model, "index")));
  }

  /** @param {number} number */
  async block(number) {
    return /** @type {Unit[]} */ (await unpack(this.model, `texts-${number}`));
  }

  /** @param {number} unit */
  async unit(unit) {
    const size = this.index.units_per_block;
    return (await this.block(Math.floor(unit / size)))[unit % size];
  }

  /**
   * A measure with its values, if there is one of this name.
   * @param {string | null} name
   */
  async measure(name) {
    const number = this.index.measures.findIndex((measure) => measure.name === name);
    if (number < 0) return undefined;
    if (!this.#values.has(number)) this.#values.set(number, unpack(this.model, `values-${number}`));
    return { ...this.index.measures[number], values: /** @type {Values} */ (await this.#values.get(number)) };
  }
}
