// Real runs of the program, of every shape that the page must cope with. Each is made once.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const ROOT = resolve(import.meta.dirname, "../..");
const BINARY = process.env.UNLOOP ?? execFileSync("scripts/binary", { cwd: ROOT, encoding: "utf8" }).trim();
const SCRATCH = mkdtempSync(join(tmpdir(), "unloop-"));
process.on("exit", () => rmSync(SCRATCH, { recursive: true }));

export const HOSTILE = "=1+1 </script><script>document.title='run'</script><img src=x> | 5% & _x_ #a=b";

const WORDS =
  "the a mill river stood by old miller saw boat and then it was dark cold stone bridge ran under 海 🌊 café , ."
    .split(" ")
    .map((word) => ` ${word}`);

/** The same number from 0 to 1 for the same arguments. */
function noise(first: number, second: number) {
  return Math.abs(Math.sin(12.9898 * first + 78.233 * second + 1) * 43758.5453) % 1;
}

function words(seed: number, count: number) {
  return Array.from({ length: count }, (_, at) => WORDS[Math.floor(noise(seed, at) * WORDS.length)]).join("");
}

/** A model in which each word has its favourites to follow it, so that greedy decoding loops. */
function bigrams(seed: number) {
  const row = (token: number) => WORDS.map((_, next) => 7 * noise(token + seed, next));
  return { pieces: WORDS, logits: Object.fromEntries(WORDS.map((_, token) => [token, row(token)])) };
}

function prompts(count: number, hasReferences = false) {
  return Array.from({ length: count }, (_, row) => ({
    id: `p${row}`,
    prompt: words(row, 10),
    reference: hasReferences ? words(row + 0.5, 80) : undefined,
  }));
}

/** Writes the files and runs the command. Returns the folder `out`. */
function make(name: string, files: Record<string, unknown>, command = "run e.toml", status = 0) {
  const folder = join(SCRATCH, name);
  mkdirSync(folder);
  for (const [file, content] of Object.entries(files)) {
    writeFileSync(join(folder, file), typeof content === "string" ? content : JSON.stringify(content));
  }
  const ended = spawnSync(BINARY, [...command.split(" "), "--out", "out"], { cwd: folder, encoding: "utf8" });
  assert.equal(ended.status, status, ended.stderr);
  return join(folder, "out");
}

function experiment(arms: string, settings = "max_tokens = 80") {
  return `model = "model.json"\nprompts.file = "prompts.json"\n${settings}\narm = [${arms}]`;
}

const GREEDY = '{ name = "greedy", strategies = ["greedy"] }';
const REWINDING = '{ name = "rewinding", strategies = ["seqrep:3:flag_rewind_mode", "greedy"] }';

function sweep(name: string, strategies: string[], values: number[]) {
  return `{ name = "${name}", strategies = ${JSON.stringify(strategies)}, sweep.x = [${values}] }`;
}

const steps = (count: number, step: number) => Array.from({ length: count }, (_, at) => ((at + 1) * step) / 100);
// biome-ignore lint/suspicious/noTemplateCurlyInString: this is the experiment file's own syntax.
const X = "${x}";

const MAKERS = {
  pair: () =>
    make("pair", {
      "model.json": bigrams(0),
      "judge.json": bigrams(0.0001),
      "prompts.json": prompts(20, true),
      "e.toml": experiment(`${GREEDY}, ${REWINDING}`, 'max_tokens = 80\njudge = "judge.json"'),
    }),

  sweeps: () =>
    make("sweeps", {
      "model.json": bigrams(0),
      "prompts.json": prompts(30, true),
      "e.toml": experiment(
        [
          GREEDY,
          REWINDING,
          sweep("warm", [`temperature:${X}`], steps(14, 20)),
          sweep("penalised", [`penalties:frequency=${X}`, "greedy"], steps(14, 15)),
        ].join(),
        'max_tokens = 80\njudge = "model.json"',
      ),
    }),

  chats: () =>
    make("chats", {
      "e.toml": `model = ${JSON.stringify(["llama", "qwen2"].map((name) => join(ROOT, "tests/models", name)))}
        max_tokens = 24
        seeds = [0, 1]
        prompts = { file = ${JSON.stringify(join(ROOT, "datasets/conversations.jsonl"))}, limit = 3 }
        arm = [{ name = "cool", strategies = ["temperature:0.2"] }, { name = "warm" }]`,
    }),

  answers: () =>
    make("answers", {
      "model.json": { pieces: [">", " 42", " 7", "."], eos: [3], logits: { 0: [null, 1, 0, null], "": [0, 0, 0, 9] } },
      "prompts.json": Array.from({ length: 10 }, (_, row) => ({ prompt: ">".repeat(row + 1), answer: 42 })),
      "e.toml": experiment(`${GREEDY}, { name = "banning", strategies = ["bad_words:ids=1", "greedy"] }`),
    }),

  failures: () =>
    make(
      "failures",
      {
        // Nothing can follow "c", which only the arm that bans "a" draws, and only after "b".
        "model.json": {
          pieces: ["a", "b", "c", "d"],
          logits: { 0: [1, 0, null, null], 1: [1, null, 0, null], 3: [1, null, null, 0] },
        },
        "prompts.json": ["b", "d", "dd"],
        "e.toml": experiment(`${GREEDY}, { name = "banning", strategies = ["bad_words:ids=0", "greedy"] }`),
      },
      "run e.toml",
      1,
    ),

  hostile: () =>
    make("hostile", {
      "model.json": { pieces: [HOSTILE, " a", " b"], logits: { "": [1, 0, 0] } },
      "prompts.json": [
        { id: HOSTILE, prompt: HOSTILE },
        { id: "second", prompt: " b" },
      ],
      "e.toml": experiment(
        `${REWINDING}, { name = ${JSON.stringify(HOSTILE)}, strategies = [{ use = "seqrep", min_length = 9, flag_rewind_mode = true, allow = [${JSON.stringify(HOSTILE)}] }, "greedy"] }`,
        "max_tokens = 12",
      ),
    }),

  large: () =>
    make("large", {
      "model.json": bigrams(0),
      "prompts.json": prompts(10_000),
      "e.toml": experiment(sweep("warm", [`temperature:${X}`], steps(10, 30)), "max_tokens = 120"),
    }),

  scan: () =>
    make(
      "scan",
      {
        "texts.json": [
          { id: "owl", text: `🌊 <b>Naïve</b>: ${"Сова не спит. ".repeat(200)}` },
          { id: "sound", text: "All is well." },
          { id: "owl", text: Array.from({ length: 90 }, (_, at) => `${at + 1}. Cotton\n`).join("") },
        ],
      },
      "scan texts.json",
    ),
};

export type Run = keyof typeof MAKERS;
export const RUNS = Object.keys(MAKERS) as Run[];
const folders = new Map<Run, string>();

export function folderOf(run: Run) {
  const folder = folders.get(run) ?? MAKERS[run]();
  folders.set(run, folder);
  return folder;
}
