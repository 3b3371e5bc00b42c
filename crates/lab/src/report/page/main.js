// Shows the view that the address holds, now and whenever it changes.

import { currentView, go } from "page/address.js";
import { Texts, unpack } from "page/data.js";
import { find } from "page/dom.js";
import { scrollToPart, updateLinks } from "page/links.js";
import { Viewer } from "page/viewer.js";

/** @type {HTMLElement[]} */
const models = [...document.querySelectorAll("[data-model]")].filter((model) => model instanceof HTMLElement);
/** @type {Map<HTMLElement, Promise<Viewer>>} */
const viewers = new Map();

function currentModel() {
  return models[Number(currentView().get("model"))] ?? models[0];
}

/**
 * @param {HTMLElement} model
 * @param {URLSearchParams} view
 */
async function showDifferences(model, view) {
  const select = model.querySelector("[name=against]");
  if (!(select instanceof HTMLSelectElement)) return;
  const chosen = [...select.options].find((option) => option.textContent === view.get("against")) ?? select.options[0];
  select.value = chosen.value;
  select.onchange = () => go({ against: select.selectedOptions[0].textContent });
  // The template that wrote this table has escaped it.
  const table = String(await unpack(model.dataset.model ?? "", `against-${chosen.value}`));
  if (select.value === chosen.value) find(model, ".differences", HTMLElement).innerHTML = table;
}

async function show() {
  const [view, model] = [currentView(), currentModel()];
  for (const other of models) other.hidden = other !== model;
  const root = model.querySelector(".viewer");
  if (!(root instanceof HTMLElement)) return;
  const opening = viewers.get(model) ?? Texts.open(model.dataset.model ?? "").then((texts) => new Viewer(root, texts));
  viewers.set(model, opening);
  const [viewer] = await Promise.all([opening, showDifferences(model, view)]);
  updateLinks(currentView(), viewer.texts.index.arms[0]);
  if (model === currentModel()) await viewer.show(currentView());
}

/** Says on the page which address is on show, for whoever waits for it. */
async function follow() {
  const address = location.hash;
  await show();
  if (address === location.hash) document.documentElement.dataset.shown = address;
}

let showing = follow();
addEventListener("hashchange", () => {
  showing = follow();
});
// Only a click scrolls. After Back, the browser restores the place itself.
addEventListener("click", ({ target }) => {
  const link = target instanceof Element ? target.closest("a:is([data-at], [data-arm])") : null;
  if (!link) return;
  setTimeout(async () => {
    await showing;
    scrollToPart(link.getAttribute("data-at") ?? "texts", currentModel().dataset.model);
  }, 50);
});
await showing;
scrollToPart(currentView().get("at"), currentModel().dataset.model);
