// Gives the page's links their addresses, each of which keeps what it can of the current view.

import { addressWith } from "page/address.js";

/**
 * @param {URLSearchParams} view
 * @param {string} baseline
 */
export function updateLinks(view, baseline) {
  const kept = new URLSearchParams([...view].filter(([key]) => ["model", "against"].includes(key)));
  /** @type {NodeListOf<HTMLElement | SVGElement>} */
  const links = document.querySelectorAll("a:is([data-at], [data-choose], [data-arm]):not([hidden] *)");
  for (const link of links) {
    const { at, choose, arm, beside = baseline, sort, prompt } = link.dataset;
    if (at !== undefined) {
      link.setAttribute("href", addressWith({ at }, view));
    } else if (arm === undefined) {
      link.setAttribute("href", addressWith({ model: choose }, view));
      link.ariaCurrent = String(choose === (view.get("model") ?? "0"));
    } else {
      const arms = [...new Set([beside, arm])];
      link.setAttribute("href", addressWith({ arm: arms, of: arm, sort, prompt, at: "texts" }, kept));
    }
  }
}

/**
 * @param {string | null | undefined} part
 * @param {string | undefined} model
 */
export function scrollToPart(part, model) {
  if (part) (document.getElementById(`${part}-${model}`) ?? document.getElementById(part))?.scrollIntoView();
}
