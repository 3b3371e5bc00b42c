// Opens a run's page in Chromium.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, type TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import { type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { folderOf, type Run } from "./runs.ts";

const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath.find(existsSync) });
after(() => browser.close());

export const WIDE = { width: 1366, height: 768 };
export const PHONE = { width: 375, height: 740 };

/** Waits until the page shows the view that its address holds. */
export async function settled(page: Page) {
  await page.waitForFunction(() => document.documentElement.dataset.shown === location.hash);
}

/** The test fails if the page throws, or asks the network for anything. */
export async function open(test: TestContext, run: Run, view = "", options: BrowserContextOptions = {}) {
  const address = pathToFileURL(join(folderOf(run), run === "scan" ? "scan.html" : "report.html")).href;
  const context = await browser.newContext({
    viewport: WIDE,
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  const page = await context.newPage();
  const troubles: string[] = [];
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("request", (request) => /^(data:|file:.*\.html)/.test(request.url()) || troubles.push(request.url()));
  test.after(async () => {
    await context.close();
    assert.deepEqual(troubles, []);
  });
  await page.goto(address + view);
  await settled(page);
  return page;
}

/** The texts of the visible elements that match. */
export function texts(page: Page, selector: string) {
  return page.locator(selector).filter({ visible: true }).allTextContents();
}
