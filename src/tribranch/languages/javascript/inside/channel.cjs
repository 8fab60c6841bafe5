// The sending end of the event stream that `runners.events` reads, for reporters in Node.
const { randomBytes } = require("crypto");
const { appendFileSync, readFileSync } = require("fs");
const { relative } = require("path");

// Bound before any test can mock it.
const { stringify } = JSON;
const wellFormed = (_, value) => (typeof value === "string" ? Buffer.from(value).toString() : value);
const workspace = readFileSync(`${__dirname}/workspace`, "utf8").slice(0, -1);

exports.inWorkspace = (file) => relative(workspace, file);

/** Starts a session, and returns the function that sends its events. */
exports.open = () => {
  const key = randomBytes(16).toString("hex");
  const send = (kind, fields) =>
    appendFileSync(`${__dirname}/report`, stringify({ key, kind, ...fields }, wellFormed) + "\n");
  send("start");
  return send;
};

/** The files among these that the workspace holds, apart from its dependencies. */
exports.own = (files) =>
  files
    .filter((file) => typeof file === "string" && file.startsWith(`${workspace}/`) && !file.includes("/node_modules/"))
    .map(exports.inWorkspace);

/** A test that fails, and is set aside, must not stop whatever follows `&&` in the command. */
exports.hideExitStatus = () => {
  const { emit } = process;
  process.emit = function (name, ...rest) {
    const heard = emit.call(this, name, ...rest);
    if (name === "exit") process.exitCode = 0;
    return heard;
  };
};
