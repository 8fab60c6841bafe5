// A reporter for Mocha, which loads it before any test file.
const { resolve } = require("path");
const { hideExitStatus, inWorkspace, open, own } = require("./channel.cjs");

const Mocha = Object.values(require.cache).find(({ id }) => /\/lib\/mocha\.c?js$/.test(id)).exports;
const send = open();
const describe = (error) => String((error && error.stack) || error).slice(0, 4000);
const { loadFilesAsync } = Mocha.prototype;

// Left to itself, Mocha stops at the first file that fails to load.
Mocha.prototype.loadFilesAsync = async function (...options) {
  const { files } = this;
  for (const file of files) {
    this.files = [file];
    await loadFilesAsync.apply(this, options).catch((error) => {
      console.error(error);
      send("test", { test: inWorkspace(file), detail: describe(error) });
    });
  }
  this.files = files;
};

function carryOn(suite) {
  suite.bail(false);
  suite.suites.forEach(carryOn);
}

// Mocha has had `titlePath` only since version 4.
const titles = (test) => (test.parent ? [...titles(test.parent), test.title] : []);

function report(test, status, error) {
  const file = test.file ? inWorkspace(test.file) : "";
  const detail = error ? describe(error) : "";
  send("test", { test: [file, ...titles(test)].join("::"), status, detail });
}

module.exports = function (runner, options) {
  new Mocha.reporters.Spec(runner, options);
  carryOn(runner.suite);
  runner.on("pass", (test) => report(test, "passed"));
  runner.on("pending", (test) => report(test, "skipped"));
  runner.on("fail", (test, error) => {
    // A hook's failure counts against the test that it ran for, which may already have passed.
    const served = test.type === "hook" && test.ctx && test.ctx.currentTest;
    report(served && served.parent ? served : test, "failed", error);
  });
  runner.once("end", () => {
    const paths = [].concat(options.require || [], options.file || []).map((name) => resolve(name));
    const files = paths.flatMap((path) => ["", ".js", ".cjs", ".mjs", ".ts"].map((suffix) => path + suffix));
    send("end", { plugins: own(files) });
    hideExitStatus();
  });
};
