// A reporter for Jest.
const { hideExitStatus, inWorkspace, open, own } = require("./channel.cjs");

const STATUSES = { passed: "passed", failed: "failed" };

module.exports = class {
  constructor({ globalSetup, globalTeardown }) {
    this.send = open();
    this.plugins = [globalSetup, globalTeardown];
  }

  onTestResult({ path }, { testResults, testExecError, failureMessage }) {
    const file = inWorkspace(path);
    if (testExecError) this.send("test", { test: file, detail: String(failureMessage).slice(0, 4000) });
    for (const { ancestorTitles, title, status: theirs, failureMessages, failing } of testResults) {
      const status = (!failing && STATUSES[theirs]) || "skipped";
      const test = [file, ...ancestorTitles, title].join("::");
      this.send("test", { test, status, detail: failureMessages.join("\n").slice(0, 4000) });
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
