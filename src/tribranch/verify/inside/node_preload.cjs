// Node loads this into every process of the test command. In the runner's own, however npm, npx or
// a script started it, it adds our options and then leaves the environment.
const { readdirSync, statSync } = require("fs");
const { basename, join, resolve } = require("path");
const { addTo, hideExitStatus } = require("./canary.cjs");
const { canary } = require("./channel.cjs");

const TEST_FILE = /[._-](test|spec)\.[cm]?[jt]sx?$/;

/** `-t a` and `--x=a` as one string each, so that a pattern can match an option with its value. */
function joined(words, valued) {
  const result = [];
  for (let at = 0; at < words.length; at++) {
    const hasValue = valued.test(words[at]) && at + 1 < words.length && !words[at + 1].startsWith("-");
    result.push(hasValue ? `${words[at]}=${words[++at]}` : words[at]);
  }
  return result;
}

const keepingCanary = (words) =>
  joined(words, /^(-t|--testNamePattern|--test-name-pattern)$/).map((word) =>
    word.replace(/^(-t|--testNamePattern|--test-name-pattern)=/, `--testNamePattern=${canary}|`),
  );

const withoutBail = (words) =>
  words.filter((word, at) => !/^(-b|--bail)(=|$)/.test(word) && !/^(-b|--bail) \d+$/.test(`${words[at - 1]} ${word}`));

function testFilesIn(folder) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return /^(\..*|node_modules|_*fixtures_*)$/.test(entry.name) ? [] : testFilesIn(path);
    return entry.isFile() && TEST_FILE.test(path) ? [path] : [];
  });
}

function isFile(path) {
  try {
    return statSync(path).isFile();
  } catch (_) {
    return false;
  }
}

const OPTIONS = {
  jest: (words) => [
    ...withoutBail(keepingCanary(words)),
    "--bail=0",
    "--reporters=default",
    `--reporters=${__dirname}/jest_reporter.cjs`,
  ],
  mocha: (words) => [...words, "--no-bail", "--reporter", `${__dirname}/mocha_reporter.cjs`],
  vitest(words) {
    const theirs = joined(withoutBail(keepingCanary(words)), /^--(reporters?|outputFile(\.\S+)?)$/);
    const named = theirs.filter((word) => !/\bconfig\./.test(basename(word)) && isFile(word));
    for (const file of named.length ? named : testFilesIn(".")) addTo(resolve(file));
    hideExitStatus();
    return [
      ...theirs.filter((word) => !/^--(reporters?|outputFile(\.[^=]+)?)=|^--run$/.test(word)),
      ...["--run", "--bail=0", "--reporter=default", "--reporter=json", `--outputFile.json=${__dirname}/report`],
    ];
  },
};

module.exports = (runner) => {
  if (!new RegExp(`^_?${runner}(\\.[cm]?js)?$`).test(basename(process.argv[1] || ""))) return;
  const words = process.argv.splice(2);
  const end = words.includes("--") ? words.indexOf("--") : words.length;
  process.argv.push(...OPTIONS[runner](words.slice(0, end)), ...words.slice(end));
  const theirs = process.env.NODE_OPTIONS.split(`--require=${__dirname}/start.cjs`).join("").trim();
  if (theirs) process.env.NODE_OPTIONS = theirs;
  else delete process.env.NODE_OPTIONS;
};
