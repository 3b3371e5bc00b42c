import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { open, PHONE, settled, texts, WIDE } from "./browser.ts";
import { folderOf, HOSTILE, RUNS, type Run } from "./runs.ts";

type Generation = { arm: string; prompt_id: string; text: string };

function generations(run: Run): Generation[] {
  const lines = readFileSync(join(folderOf(run), "generations.jsonl"), "utf8").trim();
  return lines.split("\n").map((line) => JSON.parse(line));
}

async function click(page: Page, selector: string) {
  await page.locator(selector).filter({ visible: true }).first().click();
  await settled(page);
}

async function set(page: Page, name: string, value: string) {
  const control = page.locator(`[name=${name}]`).filter({ visible: true });
  if (await control.evaluate((element) => element.tagName === "SELECT")) {
    await control.selectOption({ label: value });
  } else {
    await control.fill(value);
    await control.press("Enter");
  }
  await settled(page);
}

const place = async (page: Page) => (await texts(page, "output"))[0];
const shownArms = (page: Page) => texts(page, "article h3");
const matchedValues = async (page: Page) => (await texts(page, ".matches b")).map(Number);

test("lost answers are the first thing that the page says, and each text says whether it is right", async (t) => {
  const page = await open(t, "answers");
  assert.match((await texts(page, "main p"))[0], /^banning loses right answers \(accuracy 0\.00, against .* 1\.00\)/);
  assert.deepEqual(await texts(page, "article .badge:is(.good, .bad)"), ["right", "wrong"]);
  assert.equal(await page.getByText("Accuracy against model rows per text").count(), 1);
});

test("an arm that failed gets no verdict", async (t) => {
  const page = await open(t, "failures");
  assert.match((await texts(page, ".answer p"))[0], /^banning failed on some texts/);
  assert.deepEqual(await texts(page, ".standing"), ["", "no verdict"]);
});

test("any arm can be compared with any other, as in the CSV", async (t) => {
  const page = await open(t, "sweeps");
  assert.equal(await page.locator(".ranking tbody tr").count(), 31);
  await set(page, "against", "rewinding");
  const link = page.locator('.differences a[data-arm="warm x=0.2"][data-sort=seq_rep_4]');
  const rows = readFileSync(join(folderOf("sweeps"), "pairwise.csv"), "utf8").split("\n");
  const row = rows.find((line) => line.includes(",warm x=0.2,rewinding,seq_rep_4,"))?.split(",") ?? [];
  assert.equal(await link.textContent(), Number(row[6]).toFixed(3));
  assert.equal(await link.evaluate((element) => element.parentElement?.className), row[10]);
  await link.click();
  await settled(page);
  assert.deepEqual(await shownArms(page), ["rewinding", "warm x=0.2"]);
});

test("a figure, a point and a worst case each lead to their text", async (t) => {
  const page = await open(t, "sweeps");
  await click(page, '#figures-0 a[data-arm="warm x=0.6"][data-sort=seq_rep_4]');
  assert.deepEqual(await shownArms(page), ["greedy", "warm x=0.6"]);
  const values = await matchedValues(page);
  assert.ok(values[0] > values[7] && values.every((value, at) => at === 0 || value <= values[at - 1]), `${values}`);
  assert.equal((await texts(page, "article.matched .scores b"))[0], values[0].toFixed(3));
  await page.waitForFunction(() => (document.getElementById("texts-0")?.getBoundingClientRect().top ?? 999) < 100);

  const point = 'figure a[data-arm="penalised x=0.15"]';
  assert.match((await page.locator(`${point} title`).first().textContent()) ?? "", /Repeated 4-grams: 0\.\d+ \(/);
  await click(page, point);
  assert.deepEqual(await shownArms(page), ["greedy", "penalised x=0.15"]);

  await click(page, ".worst summary");
  const [prompt, , , rewinds] = await texts(page, ".worst td");
  await click(page, ".worst a");
  assert.deepEqual(await texts(page, ".matches [aria-current=true]"), [prompt]);
  assert.equal(await page.locator("article del").count(), Number(rewinds));
});

test("texts can be chosen, sorted, filtered and searched", async (t) => {
  const page = await open(t, "sweeps");
  assert.equal((await shownArms(page)).length, 31);
  await click(page, "[name=baseline]");
  await click(page, '.arms label:has-text("warm x=0.6")');
  await set(page, "of", "warm x=0.6");
  await set(page, "sort", "Repeated 4-grams");
  const [worst] = await matchedValues(page);
  await set(page, "order", "Best first");
  const best = await matchedValues(page);
  assert.ok(best[0] < worst);

  await set(page, "filter", "Repeated 4-grams");
  await set(page, "max", String(best[0]));
  assert.deepEqual(new Set(await matchedValues(page)), new Set([best[0]]));
  await set(page, "filter", "Nothing");

  const own = generations("sweeps").filter(({ arm }) => arm === "warm x=0.6");
  const phrase = own[3].text.split(" ").slice(20, 32).join(" ");
  await set(page, "q", phrase.toUpperCase());
  assert.equal(await place(page), `1 of ${own.filter(({ text }) => text.includes(phrase)).length}`);
  await set(page, "q", "no such words");
  assert.deepEqual([await place(page), await shownArms(page)], ["0 prompts match", []]);
});

test("the address holds the view, for Back, reload and a pasted link", async (t) => {
  const page = await open(t, "sweeps");
  const view = async (of: Page) => [await place(of), await shownArms(of), await texts(of, ".prompt")];
  await click(page, '#figures-0 a[data-arm="warm x=1.0"], #figures-0 a[data-arm="warm x=1"]');
  const first = await view(page);
  await click(page, "[name=forward]");
  const second = await view(page);
  assert.notDeepEqual(second, first);

  await page.reload();
  await settled(page);
  assert.deepEqual(await view(page), second);
  assert.deepEqual(await view(await open(t, "sweeps", new URL(page.url()).hash)), second);
  await page.goBack();
  await settled(page);
  assert.deepEqual(await view(page), first);
  assert.equal(await place(await open(t, "sweeps", "#model=9&arm=gone&sort=gone&prompt=gone&against=gone")), "1 of 30");
});

test("two arms line up where they part, with their marks, and a copy leaves out the discards", async (t) => {
  const page = await open(t, "pair", "#arm=greedy&arm=rewinding");
  const [left, right] = await page.locator(".parted").all();
  assert.equal((await left.boundingBox())?.y, (await right.boundingBox())?.y);
  for (const mark of [".repeat", ".onset", ".shock", "del"]) {
    assert.ok((await page.locator(`article ${mark}`).count()) > 0, mark);
  }

  const [plain, kept] = generations("pair").filter(({ prompt_id }) => prompt_id === "p0");
  const [shared] = await texts(page, ".shared");
  assert.ok(shared.length > 0 && kept.text.startsWith(shared));
  assert.equal(shared + (await left.textContent()), plain.text);
  const clipboard = () => page.evaluate(() => navigator.clipboard.readText());
  await right.selectText();
  await page.keyboard.press("Control+C");
  assert.equal(await clipboard(), kept.text.slice(shared.length));
  await page.getByRole("button", { name: "Copy" }).nth(1).click();
  await page.getByText("Copied").waitFor();
  assert.equal(await clipboard(), kept.text);

  await click(page, "[name=discards]");
  assert.deepEqual(await texts(page, "article del"), []);
});

test("each model has its own view, and seeds and turns their own texts", async (t) => {
  const page = await open(t, "chats");
  const first = await texts(page, "article .text");
  await click(page, ".models a:nth-child(2)");
  assert.notDeepEqual(await texts(page, "article .text"), first);
  await set(page, "q", "conversation-02, turn 3");
  assert.deepEqual(
    (await texts(page, ".matches a")).toSorted(),
    [0, 1].map((seed) => `conversation-02, turn 3, seed ${seed}`),
  );
});

test("an arm keeps its colour and its marker everywhere", async (t) => {
  const page = await open(t, "sweeps");
  const looks = (selector: string) =>
    page
      .locator(selector)
      .evaluateAll((all) => all.map((path) => `${path.getAttribute("d")}${path.getAttribute("fill")}`));
  const own = await looks(
    'a[data-arm="rewinding"] path, :is(th, summary, label, h3):has-text("rewinding") .marker path',
  );
  assert.ok(own.length > 10 && new Set(own).size === 1);
});

test("headings stay in view, and lead to their meaning", async (t) => {
  const page = await open(t, "sweeps", "#at=figures");
  const table = page.locator("#figures-0 .scroll").first();
  await table.evaluate((element) => element.scrollTo(9999, 9999));
  const [frame, corner] = [await table.boundingBox(), await table.locator("thead th").first().boundingBox()];
  assert.deepEqual([corner?.x, corner?.y], [frame?.x, frame?.y]);
  await click(page, '#figures-0 [data-at="metric-judge_nll"]');
  await page.waitForFunction(() => {
    const top = document.getElementById("metric-judge_nll")?.getBoundingClientRect().top ?? -1;
    return top > 0 && top < innerHeight;
  });
  await click(page, '.verdicts summary:has-text("rewinding")');
  assert.match((await texts(page, ".chain li"))[0], /^seqrep .*min_length=3.* [A-Z].+\.$/s);
});

test("users' text stays text", async (t) => {
  const page = await open(t, "hostile");
  await set(page, "against", HOSTILE);
  await click(page, "#figures-0 tbody tr:last-child a");
  assert.deepEqual(await shownArms(page), ["rewinding", HOSTILE]);
  await set(page, "q", HOSTILE);
  assert.deepEqual(await texts(page, ".prompt"), [HOSTILE]);
  assert.deepEqual([await page.title(), await page.locator("img, main script").count()], ["e · unloop", 0]);
});

test("a scan has the same viewer", async (t) => {
  const page = await open(t, "scan");
  assert.deepEqual(await texts(page, ".matches a"), ["owl", "owl (2)"]);
  const before = await page.locator(".text").evaluate((text) => text.firstChild?.textContent);
  assert.equal(before, "🌊 <b>Naïve</b>: Сова не спит.");
  await set(page, "q", "cotton");
  assert.deepEqual(await texts(page, ".badge"), ["counting"]);
});

test("of 100,000 texts, any can be reached", async (t) => {
  const page = await open(t, "large");
  t.diagnostic(`It opened in ${Math.round(await page.evaluate(() => performance.now()))} ms.`);
  assert.deepEqual([await place(page), (await shownArms(page)).length], ["1 of 10,000", 10]);
  await set(page, "sort", "Repeated 4-grams");
  assert.equal((await texts(page, "article.matched .scores b"))[0], (await matchedValues(page))[0].toFixed(3));
  await set(page, "q", "p9999");
  assert.equal(await place(page), "1 of 1");
});

// With SCREENSHOTS set to a folder, this also keeps a picture of each.
test("every page fits a phone and a laptop, in both themes", async (t) => {
  for (const run of RUNS) {
    for (const [size, viewport] of Object.entries({ wide: WIDE, phone: PHONE })) {
      const page = await open(t, run, "", { viewport });
      const overflow = await page.evaluate((isPhone) => {
        const parts = [document.documentElement, ...(isPhone ? document.querySelectorAll(".figures, .ranking") : [])];
        return Math.max(...parts.map((part) => part.scrollWidth - part.clientWidth));
      }, viewport === PHONE);
      assert.equal(overflow, 0, `${run}, ${size}`);

      const papers = new Set();
      for (const colorScheme of ["light", "dark"] as const) {
        await page.emulateMedia({ colorScheme });
        papers.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
        const folder = process.env.SCREENSHOTS;
        if (folder) await page.screenshot({ path: join(folder, `${run}-${size}-${colorScheme}.png`), fullPage: true });
      }
      assert.equal(papers.size, 2);
      await page.close();
    }
  }
});
