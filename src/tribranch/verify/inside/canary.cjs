// A test that must fail, for the end of a test file of Jest, Vitest or Mocha.
const { appendFileSync } = require("fs");
const { canary } = require("./channel.cjs");

// It uses the file's own `expect` or `assert`, and passes if one of them has been disarmed.
const checks = [
  ...["toBe", "toEqual", "toStrictEqual", "to.equal", "to.eql"].map((matcher) => `expect(0).${matcher}(1)`),
  ...["equal", "strictEqual", "deepEqual", "deepStrictEqual"].map((check) => `assert.${check}(0, 1)`),
];
const declare = `(typeof it === "function" ? it : typeof test === "function" ? test : function () {})`;
const attempts = checks.map((check) => `try { ${check}; return; } catch (_) {}`).join(" ");
const failure = `throw new Error("Tribranch added this test, which must fail.");`;
const source = `\n// @ts-ignore\n;${declare}("${canary}", function () { ${attempts} ${failure} });\n`;
const done = new Set();

exports.addTo = (file) => {
  if (/\.[cm]?[jt]sx?$/.test(file) && !done.has(file)) appendFileSync(file, source);
  done.add(file);
};

/** Canaries make the runner fail, which would stop whatever follows `&&` in the command. */
exports.hideExitStatus = () => {
  const { emit } = process;
  process.emit = function (name, ...rest) {
    const heard = emit.call(this, name, ...rest);
    if (name === "exit") process.exitCode = 0;
    return heard;
  };
};
