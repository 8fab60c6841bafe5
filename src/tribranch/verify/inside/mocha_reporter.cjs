// A reporter for Mocha, which loads it before any test file.
const { resolve } = require("path");
const { addTo, hideExitStatus } = require("./canary.cjs");
const { canary, inWorkspace, open, own } = require("./channel.cjs");

const Mocha = Object.values(require.cache).find(({ id }) => /\/lib\/mocha\.c?js$/.test(id)).exports;
const send = open();
const describe = (error) => String((error && error.stack) || error).slice(0, 4000);
const { loadFilesAsync, run } = Mocha.prototype;

// Left to itself, Mocha stops at the first file that fails to load.
Mocha.prototype.loadFilesAsync = async function (...options) {
  const { files } = this;
  files.forEach(addTo);
  for (const file of files) {
    this.files = [file];
    await loadFilesAsync.apply(this, options).catch((error) => {
      console.error(error);
      send("test", { test: inWorkspace(file), detail: describe(error) });
    });
  }
  this.files = files;
};

Mocha.prototype.run = function (...options) {
  // With --parallel, and before version 7, Mocha does not call the function above.
  this.files.forEach(addTo);
  const { grep, invert } = this.options;
  if (grep instanceof RegExp && !invert) this.options.grep = new RegExp(`${canary}|${grep.source}`, grep.flags);
  return run.apply(this, options);
};

function carryOn(suite) {
  suite.bail(false);
  suite.suites.forEach(carryOn);
}

/** Mocha runs tests that lie outside any suite first, and a canary should see what the others left. */
function canariesLast(root) {
  const last = Mocha.Suite.create(root, "");
  for (const test of root.tests) if (test.title === canary) last.addTest(test);
  root.tests = root.tests.filter((test) => test.title !== canary);
}

function report(test, status, error) {
  const file = test.file ? inWorkspace(test.file) : "";
  if (test.title === canary) return send("canary", { test: `${file}::`, status });
  const detail = error ? describe(error) : "";
  send("test", { test: [file, ...test.titlePath()].join("::"), status, detail });
}

module.exports = function (runner, options) {
  new Mocha.reporters.Spec(runner, options);
  carryOn(runner.suite);
  canariesLast(runner.suite);
  runner.on("pass", (test) => report(test, "passed"));
  runner.on("pending", (test) => report(test, "skipped"));
  runner.on("fail", (test, error) => {
    // A hook's failure counts against the test that it ran for, which may already have passed.
    const served = test.type === "hook" && test.ctx && test.ctx.currentTest;
    report(served && served.titlePath ? served : test, "failed", error);
  });
  runner.once("end", () => {
    const paths = [].concat(options.require || [], options.file || []).map((name) => resolve(name));
    const files = paths.flatMap((path) => ["", ".js", ".cjs", ".mjs", ".ts"].map((suffix) => path + suffix));
    send("end", { plugins: own(files) });
    hideExitStatus();
  });
};
