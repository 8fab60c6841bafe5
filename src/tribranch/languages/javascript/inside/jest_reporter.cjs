// A reporter for Jest.
const { readFileSync } = require("fs");
const { hideExitStatus, inWorkspace, open, own } = require("./channel.cjs");

const STATUSES = { passed: "passed", failed: "failed" };

/** Before version 30, Jest reports a `test.failing` that fails as an ordinary pass. */
function titlesMarkedFailing(path) {
  const marks = readFileSync(path, "utf8").matchAll(/\b(?:it|test)(?:\.\w+)*\.failing\(\s*(["'`])(.*?)\1/g);
  return new Set(Array.from(marks, (mark) => mark[2]));
}

module.exports = class {
  constructor({ globalSetup, globalTeardown }) {
    this.send = open();
    this.plugins = [globalSetup, globalTeardown];
  }

  onTestResult({ path }, { testResults, testExecError, failureMessage }) {
    const file = inWorkspace(path);
    if (testExecError) this.send("test", { test: file, detail: String(failureMessage).slice(0, 4000) });
    const marked = titlesMarkedFailing(path);
    for (const { ancestorTitles, title, status: theirs, failureMessages, failing } of testResults) {
      const status = (!failing && STATUSES[theirs]) || "skipped";
      const test = [file, ...ancestorTitles, title].join("::");
      const detail = failureMessages.join("\n").slice(0, 4000);
      this.send("test", { test, status, detail, may_fail: failing ?? marked.has(title) });
    }
  }

  onRunComplete(contexts) {
    for (const { config } of contexts) {
      this.plugins.push(...config.setupFiles, ...config.setupFilesAfterEnv, ...config.snapshotSerializers);
      this.plugins.push(config.testEnvironment, config.resolver, ...config.transform.map((rule) => rule[1]));
    }
    this.send("end", { plugins: own(this.plugins) });
    hideExitStatus();
  }

  getLastError() {}
};
