// A reporter for `node --test`. It runs in the parent process, which loads no submitted code.
import channel from "./channel.cjs";

const { inWorkspace, open } = channel;

/** A mark's value is its reason, which may be empty. */
const isSet = (mark) => mark !== undefined && mark !== false;

export default async function* report(events) {
  const send = open();
  const titles = [];
  // A suite's `todo` covers the tests in it, and Node tells of it only after them.
  const waiting = [];
  const flush = () => waiting.splice(0).forEach((result) => send("test", result));
  const printed = {};
  let file = "";
  for await (const { type, data } of events) {
    if (type === "test:stderr") {
      const name = inWorkspace(data.file);
      printed[name] = `${printed[name] ?? ""}${data.message}`.slice(0, 4000);
    }
    if (type === "test:start") {
      titles.splice(data.nesting, Infinity, data.name);
      if (data.nesting === 0) file = inWorkspace(data.file ?? ".");
    }
    if (type !== "test:pass" && type !== "test:fail") continue;
    const status = type === "test:pass" ? "passed" : "failed";
    const error = data.details?.error;
    const test = [file, ...titles.slice(0, data.nesting), data.name].join("::");
    const mayFail = isSet(data.todo) || isSet(data.expectFailure);
    if (mayFail) {
      for (const result of waiting) result.may_fail ||= result.test.startsWith(`${test}::`);
    }
    if (data.name === data.file || data.name === file) {
      // Node reports a file that ran no test as one test. It counts only as a failure to load.
      if (error) send("test", { test: file, detail: printed[file] ?? String(error.message) });
    } else if (data.details?.type !== "suite" && error?.failureType !== "subtestsFailed") {
      waiting.push({
        test,
        status: isSet(data.skip) || mayFail ? "skipped" : status,
        may_fail: mayFail,
        detail: String(error?.cause?.stack ?? error?.message ?? "").slice(0, 4000),
      });
    }
    if (data.nesting === 0) flush();
  }
  flush();
  send("end");
}
