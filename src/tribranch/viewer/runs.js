const view = { filter: "", show: "all", sort: "order", rows: PAGE_ROWS };
let overview, shown;

const fixed = (value) => (value === null ? "undefined" : value.toFixed(2));
const range = (interval) => (interval ? `95% interval ${fixed(interval[0])} to ${fixed(interval[1])}` : "too few graded attempts");
const dollars = (cost) => (cost === null ? "unknown" : `$${cost.toFixed(cost && cost < 0.1 ? 4 : 2)}`);
const kindOf = (cell) => (typeof cell !== "number" ? cell : cell >= 1 ? "passed" : cell > 0 ? "partial" : "failed");
const labelOf = (cell) => ({ error: "!", started: "…", pending: "·" })[cell] ?? String(+cell.toFixed(2));
const linkTo = (run, task, attempt) => `#/${run}/${attempt}/${encodeURIComponent(task)}`;
const rewards = (cells) => cells.filter((cell) => typeof cell === "number");
const mean = (cells) => (rewards(cells).length ? rewards(cells).reduce((a, b) => a + b) / rewards(cells).length : null);

function attempts(run, task, cells) {
  return cells.map((cell, i) => {
    const about = `attempt ${i + 1}: ${typeof cell === "number" ? "reward " : ""}${cell}`;
    const attributes = { class: `cell ${kindOf(cell)}`, title: about, "aria-label": about };
    return cell === "pending" ? h("span", attributes, labelOf(cell)) : h("a", { ...attributes, href: linkTo(run, task, i + 1) }, labelOf(cell));
  });
}

function plot(summary) {
  const all = Object.keys(summary.pass_at_k).map(Number);
  const ks = all.filter((k) => summary.pass_at_k[k] !== null);
  if (!ks.length) return quiet("Undefined until every task has a graded attempt.");
  const x = (k) => (all.length > 1 ? 50 + (420 * (k - 1)) / (all.length - 1) : 260);
  const y = (value) => 150 - 140 * value;
  const edge = (side) => ks.map((k) => `${x(k)},${y(summary.pass_at_k_interval[k][side])}`);
  const about = (k) => `pass@${k}: ${fixed(summary.pass_at_k[k])}, ${range(summary.pass_at_k_interval[k])}`;
  return s("svg", { viewBox: "0 0 490 175", role: "img", "aria-label": ks.map(about).join("; ") },
    [0, 0.5, 1].map((v) => [s("line", { class: "rule", x1: 35, x2: 485, y1: y(v), y2: y(v) }), s("text", { x: 5, y: y(v) + 4 }, v.toFixed(1))]),
    s("polygon", { class: "band", points: [...edge(0), ...edge(1).reverse()].join(" ") }),
    s("polyline", { class: "curve", points: ks.map((k) => `${x(k)},${y(summary.pass_at_k[k])}`).join(" ") }),
    ks.map((k) => s("circle", { class: "point", cx: x(k), cy: y(summary.pass_at_k[k]), r: 4 }, s("title", {}, about(k)))),
    all.filter((k) => (k - 1) % Math.ceil(all.length / 10) === 0).map((k) => s("text", { x: x(k), y: 170, "text-anchor": "middle" }, `k=${k}`)));
}

const SHOW = {
  all: () => true,
  solved: (cells) => rewards(cells).some((reward) => reward >= 1),
  unsolved: (cells) => !SHOW.solved(cells),
  mixed: (cells) => new Set(rewards(cells)).size > 1,
  errored: (cells) => cells.includes("error"),
};
const SORT = {
  order: () => 0,
  name: (a, b) => a[0].localeCompare(b[0]),
  "lowest reward": (a, b) => (mean(a[1]) ?? Infinity) - (mean(b[1]) ?? Infinity) || 0,
  "highest reward": (a, b) => (mean(b[1]) ?? -Infinity) - (mean(a[1]) ?? -Infinity) || 0,
};

function grid(index) {
  const holder = h("div", { id: "grid" });
  function draw() {
    const wanted = ([task, cells]) => task.toLowerCase().includes(view.filter.toLowerCase()) && SHOW[view.show](cells);
    const rows = overview.runs[index].rows.filter(wanted).sort(SORT[view.sort]);
    const more = h("button", { id: "more", click: () => { view.rows += 5 * PAGE_ROWS; draw(); } }, "Show more");
    holder.replaceChildren(
      table(["Task", "Mean", "Attempts"], rows.slice(0, view.rows).map(([task, cells]) => row(task, mean(cells)?.toFixed(2) ?? "–", attempts(index, task, cells)))),
      quiet(`${Math.min(view.rows, rows.length)} of ${rows.length} tasks. ! is an error, and has no reward. `, rows.length > view.rows && more));
  }
  const set = (key) => (event) => { view[key] = event.target.value; draw(); };
  const choice = (key, options) => h("select", { id: key, "aria-label": key, change: set(key) },
    Object.keys(options).map((name) => h("option", { value: name, selected: view[key] === name }, `${key}: ${name}`)));
  const filter = h("input", { id: "filter", type: "search", placeholder: "Filter tasks ( / )", "aria-label": "Filter tasks", value: view.filter, input: set("filter") });
  draw();
  return [h("div", { class: "controls" }, filter, choice("show", SHOW), choice("sort", SORT)), holder];
}

function comparison(index) {
  const found = overview.comparisons[index], [a, b] = [overview.runs[0], overview.runs[index]];
  const title = h("h2", {}, `${b.name} against ${a.name}`);
  if (!found) return [title, quiet("No task is graded in both.")];
  const [cellsA, cellsB] = [new Map(a.rows), new Map(b.rows)];
  return [title, card(
    h("div", { class: "figure" }, `${found.difference >= 0 ? "+" : ""}${fixed(found.difference)}`),
    quiet(`${range(found.interval)}, paired on ${found.shared} shared tasks. ${found.flipped.length} flipped.`),
    found.changed.length > 0 && quiet(`${found.changed.length} of the tasks were changed between the runs.`),
    found.flipped.length > 0 && table(["Flipped task", a.name, b.name], found.flipped.slice(0, 500).map(({ task }) =>
      row(task, attempts(0, task, cellsA.get(task)), attempts(index, task, cellsB.get(task))))))];
}

function overviewPage(index) {
  const { name, agent, summary } = overview.runs[index], usage = summary.usage;
  const k = Object.keys(summary.pass_at_k).findLast((each) => summary.pass_at_k[each] !== null) ?? 1;
  const errors = Object.entries(summary.errors).map(([boundary, count]) => `${count} ${boundary}`).join(", ");
  return [
    h("h1", {}, name),
    quiet([agent.name, agent.model].filter(Boolean).join(" · "), ` · ${summary.tasks} tasks · ${summary.graded} graded`,
      summary.pending > 0 && ` · ${summary.pending} to come`, summary.weaker > 0 && ` · ${summary.weaker} with weaker grading`),
    h("div", { class: "top" },
      h("div", { class: "figures" },
        figure("Mean reward", fixed(summary.mean_reward), range(summary.mean_reward_interval)),
        figure(`pass@${k}`, fixed(summary.pass_at_k[k]), range(summary.pass_at_k_interval[k])),
        figure("Cost", dollars(usage.cost_usd), `${(usage.prompt_tokens + usage.completion_tokens).toLocaleString("en")} tokens`),
        figure("Errors", summary.errored, errors || "none")),
      card(quiet("pass@k, with its 95% interval"), plot(summary))),
    overview.runs.map((_, other) => other > 0 && (index === 0 || index === other) && comparison(other)),
    h("h2", {}, "Tasks"), grid(index)];
}

function step(item) {
  if (item.source !== "agent") return card(quiet(item.source === "user" ? "Prompt" : "System prompt"), pre(item.message));
  const calls = (item.tool_calls ?? []).map((call) => {
    const reply = item.observation?.results.find((each) => each.source_call_id === call.tool_call_id);
    const lines = Object.entries(call.arguments).map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
    const plain = call.function_name === "bash" && typeof call.arguments.command === "string";
    return [quiet(call.function_name, reply?.extra.seconds !== undefined && ` · ${reply.extra.seconds} s`),
      pre(plain ? call.arguments.command : lines.join("\n"), "command"), reply?.content && pre(reply.content)];
  });
  return card(quiet(`Step ${item.step_id} · ${item.timestamp.slice(11, 19)} UTC`),
    item.reasoning_content && h("details", {}, h("summary", {}, "Reasoning"), pre(item.reasoning_content)), item.message && pre(item.message), calls);
}

function diff(text) {
  const kinds = [[/^(diff --git|--- (a\/|\/dev)|\+\+\+ (b\/|\/dev))/, "file"], [/^@@/, "hunk"], [/^\+/, "added"], [/^-/, "removed"]];
  return pre(text.trimEnd().split("\n").map((line) => h("span", { class: kinds.find(([pattern]) => pattern.test(line))?.[1] ?? false }, line)));
}

function verdict(found) {
  const tests = ["fail_to_pass", "pass_to_pass"].flatMap((kind) => Object.entries(found[kind]).map(([name, result]) => ({ name, kind, ...result })));
  const line = (test) => [h("span", { class: `cell ${test.status}` }, test.status), ` ${test.name} `, h("span", { class: "quiet" }, test.kind.replaceAll("_", "-"))];
  const one = (test, i) => (test.detail ? h("details", { open: i === 0 }, h("summary", {}, line(test)), pre(test.detail)) : h("div", {}, line(test)));
  const passed = tests.filter((test) => test.status === "passed");
  const list = (title, items) => items.length > 0 && [quiet(title), pre(items.join("\n"))];
  return card(quiet(`Runner: ${found.runner}`, found.weaker && " (weaker: no trusted report of each test)",
      found.twins_run && ` · the twins of ${found.twinned.length} tests were run`),
    tests.filter((test) => test.status !== "passed").map(one),
    passed.length > 0 && h("details", { open: passed.length <= 10 }, h("summary", {}, `${passed.length} passed`), passed.map(one)),
    list("Flagged for review: these lines reach into the test runner", found.flags),
    list("Discarded, as protected", found.discarded), list("Left out by the ignore rules", found.ignored));
}

function episodePage(index, task, attempt, { result, why, steps, diff: patch, log }) {
  const cell = result ? (result.reward ?? "error") : "started", run = overview.runs[index];
  const title = { error: "Why is there no score?", started: "Under way" }[cell] ?? `Why did this score ${labelOf(cell)}?`;
  return [
    h("h1", {}, `${task}, attempt ${attempt}`),
    quiet(h("a", { href: `#/${index}` }, `← ${run.name}`), " ", attempts(index, task, new Map(run.rows).get(task) ?? []),
      result && ` ${result.steps} steps · ${result.seconds} s · cost ${dollars(result.usage.cost_usd)} · ${result.sandbox ?? "no sandbox"}`, " · j, k: next, previous · Esc: back"),
    h("section", { class: `card why ${kindOf(cell)}` }, h("h2", {}, title), why.map((reason) => h("p", {}, reason))),
    result?.verdicts.length > 0 && [h("h2", {}, "Tests"), result.verdicts.map(verdict)],
    log && h("details", {}, h("summary", {}, "Test log"), card(pre(log))),
    patch && [h("h2", {}, "Diff"), card(diff(patch))],
    h("h2", {}, "Transcript"), steps.map(step)];
}

function place() {
  const [, run, attempt, task] = location.hash.split("/");
  return { index: overview.runs[+run] ? +run : 0, attempt: +attempt, task: task && decodeURIComponent(task) };
}

async function render() {
  const hash = location.hash;
  overview = embedded?.overview ?? (await get("overview"));
  const { index, attempt, task } = place();
  const episode = task && (embedded ? embedded.episodes[`${index}/${attempt}/${task}`] : await get(`episode/${index}/${attempt}?task=${encodeURIComponent(task)}`));
  const state = JSON.stringify([hash, episode || overview]);
  if (hash !== location.hash || state === shown?.state) return;
  // While a run is followed, the reader keeps their place, their focus and their caret.
  const moved = shown?.hash !== hash, { id, href, selectionStart } = document.activeElement, scrolled = scrollY;
  shown = { hash, state };
  document.title = `${task ?? overview.runs[index].name} · Tribranch`;
  document.getElementById("runs").replaceChildren(...overview.runs.map((run, i) => h("a", { href: `#/${i}`, "aria-current": i === index && "page" }, run.name)));
  main.replaceChildren(h("div", {}, episode ? episodePage(index, task, attempt, episode) : overviewPage(index)));
  const focus = moved ? main : id ? document.getElementById(id) : [...document.links].find((link) => link.href === href);
  focus?.focus({ preventScroll: true });
  if (focus?.id === "filter") focus.setSelectionRange(selectionStart, selectionStart);
  scrollTo(0, moved ? 0 : scrolled);
}

function neighbour(offset) {
  const { index, attempt, task } = place();
  const links = overview.runs[index].rows.flatMap(([name, cells]) => cells.flatMap((cell, i) => (cell === "pending" ? [] : linkTo(index, name, i + 1))));
  return links[(task ? links.indexOf(linkTo(index, task, attempt)) : -1) + offset];
}

addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey || !overview) return;
  const next = { j: () => neighbour(1), k: () => neighbour(-1), Escape: () => `#/${place().index}` }[event.key]?.();
  if (next) location.hash = next;
  if (event.key === "/" && document.getElementById("filter")) {
    event.preventDefault();
    document.getElementById("filter").focus();
  }
});
const show = () => render().catch((error) => { shown = null; main.replaceChildren(h("h1", {}, "Cannot show this"), quiet(error.message)); });
const follow = () => setTimeout(() => render().catch(() => {}).finally(follow), 2000);
addEventListener("hashchange", show);
show().then(() => embedded || follow());
