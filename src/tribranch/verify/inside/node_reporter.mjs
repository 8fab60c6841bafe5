// A reporter for `node --test`. It runs in the parent process, which loads no submitted code.
import channel from "./channel.cjs";

const { inWorkspace, open } = channel;

export default async function* report(events) {
  const send = open();
  const titles = [];
  let file = "";
  for await (const { type, data } of events) {
    if (type === "test:start") {
      titles.splice(data.nesting, Infinity, data.name);
      if (data.nesting === 0) file = inWorkspace(data.file ?? ".");
    }
    if (type !== "test:pass" && type !== "test:fail") continue;
    const status = type === "test:pass" ? "passed" : "failed";
    const error = data.details?.error;
    if (data.name === data.file || data.name === file) {
      // Node reports a file that ran no test as one test. It counts only as a failure to load.
      if (error) send("test", { test: file, detail: String(error.message) });
    } else if (data.details?.type !== "suite" && error?.failureType !== "subtestsFailed") {
      send("test", {
        test: [file, ...titles.slice(0, data.nesting), data.name].join("::"),
        status: data.skip || data.todo ? "skipped" : status,
        detail: String(error?.cause?.stack ?? error?.message ?? "").slice(0, 4000),
      });
    }
  }
  send("end");
}
