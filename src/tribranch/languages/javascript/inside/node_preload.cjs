// Node loads this into every process of the test command. In the runner's own, however npm, npx or
// a script started it, it adds our options and then leaves the environment.
const { basename } = require("path");
const { hideExitStatus } = require("./channel.cjs");

/** `-t a` and `--x=a` as one string each, so that a pattern can match an option with its value. */
function joined(words, valued) {
  const result = [];
  for (let at = 0; at < words.length; at++) {
    const hasValue = valued.test(words[at]) && at + 1 < words.length && !words[at + 1].startsWith("-");
    result.push(hasValue ? `${words[at]}=${words[++at]}` : words[at]);
  }
  return result;
}

const withoutBail = (words) =>
  words.filter((word, at) => !/^(-b|--bail)(=|$)/.test(word) && !/^(-b|--bail) \d+$/.test(`${words[at - 1]} ${word}`));

const OPTIONS = {
  jest: (words) => [
    ...withoutBail(words),
    "--bail=0",
    "--reporters=default",
    `--reporters=${__dirname}/jest_reporter.cjs`,
  ],
  mocha: (words) => [
    ...joined(withoutBail(words), /^(-R|--reporter)$/).filter((word) => !/^(-R|--reporter)=/.test(word)),
    ...["--reporter", `${__dirname}/mocha_reporter.cjs`],
  ],
  vitest(words) {
    const theirs = joined(withoutBail(words), /^--(reporters?|outputFile(\.\S+)?)$/);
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
