const view = { filter: "", kind: "all", language: "all", audit: "all", prompt: "all", difficulty: "all", sort: "order", rows: PAGE_ROWS };
let listing;

const rate = (task) => (task.attempts ? task.passes / task.attempts : null);
const percent = (share) => (share === null ? "–" : `${Math.round(100 * share)}%`);
const linkTo = (task) => `#/task/${encodeURIComponent(task.id)}`;
const AUDIT_CLASS = { clean: "passed", warnings: "partial", errors: "failed", stale: "error", none: "" };
const badge = (task) => h("span", { class: `cell ${AUDIT_CLASS[task.audit]}` }, task.audit === "none" ? "not audited" : task.audit);
const rejected = (task) => (task.tried ? `${task.rejected} of ${task.tried} fail` : "–");
const BANDS = {
  "never solved": (share) => share === 0,
  "up to ⅓": (share) => share > 0 && share <= 1 / 3,
  "up to ⅔": (share) => share > 1 / 3 && share <= 2 / 3,
  "more": (share) => share > 2 / 3 && share < 1,
  "always solved": (share) => share === 1,
  "not run": (share) => share === null,
};
const FACETS = {
  kind: (task) => task.kind ?? "other",
  language: (task) => task.language ?? "other",
  audit: (task) => task.audit,
  prompt: (task) => (task.draft ? "draft" : "read"),
  difficulty: (task) => Object.keys(BANDS).find((band) => BANDS[band](rate(task))),
};
const SORT = {
  order: () => 0,
  newest: (a, b) => (b.date ?? "").localeCompare(a.date ?? ""),
  largest: (a, b) => (b.size ?? 0) - (a.size ?? 0),
  hardest: (a, b) => (rate(a) ?? 2) - (rate(b) ?? 2),
};

function chosen(except) {
  const words = view.filter.toLowerCase();
  return listing.tasks
    .filter((task) => [task.id, task.title, ...task.touches].join(" ").toLowerCase().includes(words))
    .filter((task) => Object.keys(FACETS).every((key) => key === except || ["all", FACETS[key](task)].includes(view[key])))
    .sort(SORT[view.sort]);
}

function chart(pick) {
  const tasks = chosen("difficulty");
  const counts = Object.keys(BANDS).map((band) => [band, tasks.filter((task) => FACETS.difficulty(task) === band).length]);
  const most = Math.max(1, ...counts.map(([, count]) => count));
  return s("svg", { id: "chart", viewBox: "0 0 490 175", role: "img", "aria-label": counts.map((pair) => pair.join(": ")).join(", ") },
    s("line", { class: "rule", x1: 5, x2: 485, y1: 150, y2: 150 }),
    counts.map(([band, count], i) => {
      const height = (130 * count) / most, x = 45 + 80 * i;
      const kind = band === "not run" ? "bar unknown" : view.difficulty === band ? "bar picked" : "bar";
      return [s("rect", { class: kind, x: x - 30, y: 150 - height, width: 60, height, rx: 3, click: () => pick(band) }, s("title", {}, `${band}: ${count}`)),
        s("text", { x, y: 145 - height, "text-anchor": "middle" }, count), s("text", { x, y: 168, "text-anchor": "middle" }, band)];
    }));
}

// Each task counts once, however many attempts it has had.
function ratesBy(title, groupOf, order) {
  const groups = Map.groupBy(chosen("difficulty").filter((task) => task.attempts && groupOf(task)), groupOf);
  const bars = (order ?? [...groups.keys()].sort()).filter((name) => groups.has(name)).map((name) => {
    const tasks = groups.get(name);
    return { name, count: tasks.length, mean: tasks.reduce((sum, task) => sum + rate(task), 0) / tasks.length };
  });
  const label = bars.map(({ name, mean }) => `${name}: ${percent(mean)}`).join(", ");
  return bars.length > 0 && card(quiet(`Solve rate by ${title}`),
    s("svg", { viewBox: `0 0 330 ${24 * bars.length}`, role: "img", "aria-label": label },
      bars.map(({ name, count, mean }, i) => [
        s("text", { x: 80, y: 24 * i + 16, "text-anchor": "end" }, name),
        s("rect", { class: "rate", x: 88, y: 24 * i + 4, width: Math.max(1, 150 * mean), height: 16, rx: 3 }),
        s("text", { x: 94 + 150 * mean, y: 24 * i + 16 }, `${percent(mean)} of ${count}`)])));
}

function listPage() {
  const grid = h("div", { id: "grid" }), plot = h("div", {}), rates = h("div", { id: "rates" }), all = listing.tasks;
  function draw() {
    const tasks = chosen();
    const more = h("button", { id: "more", click: () => { view.rows += 5 * PAGE_ROWS; draw(); } }, "Show more");
    plot.replaceChildren(chart((band) => { document.getElementById("difficulty").value = view.difficulty = view.difficulty === band ? "all" : band; draw(); }));
    rates.replaceChildren(...[ratesBy("lines changed", (task) => task.band, listing.bands), ratesBy("kind", FACETS.kind), ratesBy("language", FACETS.language)].filter(Boolean));
    grid.replaceChildren(
      table(["Task", "Kind", "Size", "Date", "Audit", "Wrong fixes", "Solved"], tasks.slice(0, view.rows).map((task) =>
        row([h("a", { href: linkTo(task) }, task.id), quiet(task.draft && "Draft: ", task.title)], task.kind ?? "–", task.size ?? "–", task.date ?? "–", badge(task), rejected(task),
          task.attempts ? `${task.passes} of ${task.attempts}` : "–"))),
      quiet(`${Math.min(view.rows, tasks.length)} of ${tasks.length} tasks. `, tasks.length > view.rows && more));
  }
  const set = (key) => (event) => { view[key] = event.target.value; draw(); };
  const choice = (key, options) => h("select", { id: key, "aria-label": key, change: set(key) },
    options.map((name) => h("option", { value: name, selected: view[key] === name }, `${key}: ${name}`)));
  const count = (test) => all.filter(test).length;
  draw();
  return [
    h("h1", {}, listing.name), quiet(listing.runs.length ? `Pass rates are from ${listing.runs.join(", ")}.` : "No agent has been run on these tasks yet."),
    h("div", { class: "top" },
      h("div", { class: "figures" },
        figure("Tasks", all.length, `${count((task) => task.draft)} are drafts`),
        figure("Audited with no error", count((task) => ["clean", "warnings"].includes(task.audit)), `${count((task) => task.audit === "errors")} have errors`),
        figure("Run", count((task) => task.attempts), `${all.reduce((sum, task) => sum + task.attempts, 0)} attempts`),
        figure("Mixed rewards", count((task) => rate(task) > 0 && rate(task) < 1), "only these teach a model")),
      card(quiet("Difficulty: tasks by the share of attempts that solved them"), plot)),
    rates,
    h("h2", {}, "Tasks"),
    h("div", { class: "controls" },
      h("input", { id: "filter", type: "search", placeholder: "Filter by id, title or function", "aria-label": "Filter tasks", value: view.filter, input: set("filter") }),
      Object.keys(FACETS).map((key) => choice(key, ["all", ...(key === "difficulty" ? Object.keys(BANDS) : new Set(all.map(FACETS[key])))])), choice("sort", Object.keys(SORT))),
    grid];
}

// A line is its kind, and then pairs of a token's kind and its text.
const code = (lines) => pre(lines.map(([kind, ...tokens]) => h("span", { class: kind || false }, tokens.map(([token, text]) => (token ? h("code", { class: token }, text) : text)))), "code");

function taskPage(task, { prompt, golden, tests, shown, runs, problem }) {
  const files = (title, id, diffs) => diffs.length > 0 && [h("h2", {}, title), h("div", { id }, diffs.map(({ path, lines }) => card(h("b", {}, path), code(lines))))];
  return [
    h("h1", {}, task.id),
    quiet(h("a", { href: "#/" }, "← All tasks"), " · ", [task.kind, task.size !== null && `${task.size} lines`, task.date, task.draft && "draft"].filter(Boolean).join(" · "), " ", badge(task), " · j, k: next, previous · Esc: back"),
    problem && h("section", { class: "card why error" }, h("p", {}, problem)),
    task.findings.length > 0 && [h("h2", {}, task.audit === "stale" ? "Findings, from before the task changed" : "Findings"),
      task.findings.map(({ kind, severity, detail }) => h("section", { class: `card why ${severity === "error" ? "failed" : "partial"}` }, h("b", {}, `${kind} (${severity})`), h("p", {}, detail)))],
    task.tried > 0 && [h("h2", {}, "Wrong fixes"), h("div", { id: "strength" }, quiet(`${rejected(task)}. A special case of the prompt: ${task.strength.special_case}.`),
      task.strength.survivors.map((diff) => card(h("b", {}, "Golden still earns 1 with this change"), code(diff.trimEnd().split("\n").map((line) => [{ "+": "added", "-": "removed" }[line[0]], ["", line]])))))],
    h("h2", {}, "Prompt"), h("div", { id: "told" }, card(code(prompt))),
    runs.length > 0 && [h("h2", {}, "Pass rates"), table(["Run", "Solved", "Rate"], runs.map(([name, passes, attempts]) => row(name, `${passes} of ${attempts}`, percent(passes / attempts))))],
    task.kind === "carved"
      ? h("div", { class: "beside" }, h("div", {}, files("Removed code", "golden", golden)), h("div", {}, files("Shown tests", "shown", shown), files("Hidden tests", "tests", tests)))
      : [files("Golden fix", "golden", golden), files("Hidden tests", "tests", tests)]];
}

const current = () => listing.tasks.find((task) => linkTo(task) === location.hash);

async function render() {
  listing ??= embedded?.listing ?? (await get("tasks"));
  const hash = location.hash, task = current();
  const detail = task && (embedded ? embedded.details[task.id] : await get(`task?id=${encodeURIComponent(task.id)}`));
  if (hash !== location.hash) return;
  document.title = `${task?.id ?? listing.name} · Tribranch`;
  main.replaceChildren(h("div", { class: "tasks" }, task ? taskPage(task, detail) : listPage()));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey || !listing) return;
  const tasks = chosen(), next = tasks[tasks.indexOf(current()) + { j: 1, k: -1 }[event.key]];
  if (next || event.key === "Escape") location.hash = next ? linkTo(next) : "#/";
});
const show = () => render().catch((error) => main.replaceChildren(h("h1", {}, "Cannot show this"), quiet(error.message)));
addEventListener("hashchange", show);
show();
