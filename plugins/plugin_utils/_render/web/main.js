// The address is the only state: #VIEW?FIELD=VALUE. Each change of it draws the page again.
const VIEWS = {
  overview: { title: "Overview", draw: overview },
  findings: { title: "Findings", draw: findings, size: () => sum(state.results, (result) => result.hosts.length) },
  hosts: { title: "Hosts", draw: hostsView, size: () => state.hosts.length },
  controls: { title: "Controls", draw: controlsView, size: () => controlsInView(data.controls).length },
  access: { title: "Access", draw: accessView, size: () => distinct(state.grants.map((row) => row.account)).length },
  gpus: { title: "GPUs", draw: gpusView, size: () => state.gpus.length },
  ...(past && { history: { title: "History", draw: historyView } }),
};
const FIELD_TITLES = { q: "Search", hosts: "Hosts", control: "Control", area: "Area", severity: "Severity from", check: "Check", status: "Result" };
const TITLE = document.title;
const form = document.getElementById("filter");
const byId = (id) => document.getElementById(id);
const redraw = (id, ...parts) => {
  byId(id).replaceChildren();
  fill(byId(id), parts);
};

function parse(hash) {
  const [, name, query] = /^#?([^?]*)\??(.*)$/s.exec(hash);
  const given = new URLSearchParams(query);
  const filter = Object.fromEntries(FIELDS.map((field) => [field, given.get(field) ?? ""]));
  if (name.startsWith("check-")) return { view: "findings", filter: { ...filter, check: name.slice("check-".length) } };
  return { view: Object.hasOwn(VIEWS, name) ? name : "overview", filter };
}

// Says what is filtered, on paper too, and what the filter could not see.
function scope(view) {
  const { filter, numbers, strangers, unsearched } = state;
  const active = FIELDS.filter((field) => filter[field]);
  const shortened = { status: state.statuses.map(word).join(", "), hosts: filter.hosts.length > 200 && `a list of ${filter.hosts.split(/[\s,]+/).length}` };
  const shown = (field) => shortened[field] || filter[field];
  const chip = (field) => link(view, { [field]: "" }, { class: "chip", title: "Remove this filter" }, `${FIELD_TITLES[field]}: `, el("bdi", shown(field)), el("span.on-screen", { "aria-hidden": true }, " ×"));
  const silent = CVE.test(filter.q) ? [] : hostsOf(unsearched.filter(isSilence));
  const cut = distinct(unsearched.filter((result) => result.isCut).map((result) => result.check.id));
  return [
    el(`div.bar${active.length ? "" : ".whole"}`,
      el("span", { id: "in-view" }, active.length ? `${number(numbers.length)} of ${count(data.hosts.length, "host")}` : `No filter: ${count(numbers.length, "host")}`),
      active.map(chip),
      active.length > 1 && el("a.on-screen", { href: `#${view}` }, "Clear all"),
      el("span.tools", limitButton(numbers, `Copy ${count(numbers.length, "host")} as --limit`), button("Print", () => print(), { class: "copy" })),
    ),
    strangers.length > 0 && el("p.notice", `No host or group is named ${strangers.join(", ")}. A name must be whole. For a part of one, try `, link(view, { hosts: `*${strangers[0]}*` }, `*${strangers[0]}*`), "."),
    silent.length > 0 && el("div.notice", "These hosts have no current evidence to search: ", hostList(silent)),
    cut.length > 0 && el("p.notice", "The evidence for ", joined(cut.map((id) => checkLink(id))), " holds only a part of a long list, so the rest was not searched."),
  ];
}

function draw() {
  const { view, filter } = parse(location.hash);
  state = { ...select(filter), view };
  for (const field of form.elements) {
    if (field.name && field.value.trim() !== filter[field.name]) field.value = filter[field.name];
  }
  redraw("tabs", Object.entries(VIEWS).map(([name, { title, size }]) =>
    link(name, {}, { "aria-current": name === view && "page" }, name === "overview" && filter.q ? "Search results" : title, size && [" ", el("span.size", number(size()))]),
  ));
  redraw("scope", scope(view));
  redraw("view", VIEWS[view].draw());
  const filtered = [...document.querySelectorAll(".chip")].map((chip) => chip.textContent.replace(/ ×$/, ""));
  // The margin of each printed sheet shows this.
  const margin = [TITLE, VIEWS[view].title, ...filtered].join(" · ").replace(/\p{C}/gu, "?");
  document.documentElement.style.setProperty("--margin", JSON.stringify(margin));
  document.title = [view !== "overview" && VIEWS[view].title, ...FIELDS.map((field) => filter[field].slice(0, 40)), TITLE].filter(Boolean).join(" · ");
}

// Draws at once, and leaves the focus on the element with this id.
function go(hash, id) {
  const view = state.view;
  history.pushState(null, "", hash);
  draw();
  if (view !== state.view) scrollTo(0, 0);
  (byId(id) ?? byId("view").querySelector("h2")).focus({ preventScroll: true });
}

// What is typed into one field in a row is one step of the browser's history.
let typedInto = null;
function applyForm(field) {
  clearTimeout(applyForm.timer);
  const hash = address(state.view, { [field.name]: field.value.trim() });
  if (hash === address(state.view)) return;
  history[typedInto === field ? "replaceState" : "pushState"](null, "", hash);
  typedInto = field.type === "search" ? field : null;
  draw();
}

function offerChoices() {
  const option = (value, text = value) => el("option", { value }, text);
  fill(form.elements.area, distinct(data.checks.map((check) => areaOf(check.id))).sort().map((area) => option(area)));
  fill(form.elements.control, [...groupBy(allControls, (control) => control.framework)].map(([prefix, own]) =>
    el("optgroup", { label: data.frameworks[prefix].name }, own.map((control) => option(nameOf(control), `${nameOf(control)} ${control.title}`))),
  ));
  fill(byId("groups"), distinct(data.hosts.flatMap((host) => host.groups)).sort().map((group) => option(group)));
}

form.addEventListener("input", ({ target }) => {
  clearTimeout(applyForm.timer);
  applyForm.timer = setTimeout(applyForm, target.type === "search" ? 200 : 0, target);
});
// Not on "change", which a click elsewhere fires too: drawing would take that click's target away.
form.addEventListener("keydown", (event) => {
  if (event.target.type === "search" && ["Enter", "Tab"].includes(event.key)) applyForm(event.target);
});
form.addEventListener("change", ({ target }) => target.type !== "search" && applyForm(target));
form.addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", ({ target }) => target.setAttribute("aria-expanded", form.classList.toggle("whole")));
byId("by-hand").querySelector("button").addEventListener("click", () => byId("by-hand").close());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest?.("input, select, textarea")) return;
  event.preventDefault();
  form.elements.q.focus();
});
addEventListener("hashchange", () => {
  clearTimeout(applyForm.timer);
  typedInto = null;
  draw();
  byId("view").querySelector("h2").focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details[data-prints]:not([open])")];
  closed.forEach((details) => details.reveal());
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
offerChoices();
form.hidden = false;
draw();
