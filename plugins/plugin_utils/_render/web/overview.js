// The first screen: the verdict, the counts, and what to do first.
const MEANINGS = {
  fail: "The host is not as its policy asks.",
  unknown: "It could not be read, so it counts as neither a pass nor a failure.",
  pending: "It is configured, and waits for a restart or an idle host.",
  advice: "Extra hardening that the host's policy does not ask for, and that is missing or could not be judged. It never fails a run. It is unrelated to security advisories (CVEs), which are ordinary checks.",
  waived: "The policy declares this exception.",
  pass: "The host is as its policy asks.",
  not_applicable: "What the check is about is absent.",
};

function verdict() {
  const { hosts, standing, isPartial } = state;
  if (!hosts.length) return el("div.verdict.not_applicable", heading("No host matches this filter"));
  const counts = { fail: 0, unknown: 0, pending: 0, pass: 0 };
  for (const host of hosts) counts[ATTENTION[standing[host.hosts[0]]] ?? (host.answered ? "pass" : "unknown")] += 1;
  const status = Object.keys(counts).find((label) => counts[label]);
  const words = { fail: "failing", unknown: "not fully judged", pending: "pending", pass: "with nothing open" };
  const silent = hosts.filter((host) => !host.answered).map((host) => host.hosts[0]);
  const headline = `${number(counts[status])} of ${count(hosts.length, "host")} ${data.headlines[status][counts[status] === 1 ? 0 : 1]}`;
  return el(`div.verdict.${status}`,
    heading(headline, isPartial && ", within this filter"),
    meter(counts),
    el("p.key", Object.entries(counts).map(([label, each]) => each > 0 && el(`span.${label}`, `${number(each)} ${words[label]}`))),
    silent.length > 0 && el("div", { id: "silent" }, el("b", `Nothing current is known of ${count(silent.length, "host")}: `), hostList(silent)),
  );
}

// They count every status, so that one can be added to those that are picked.
function tiles(view) {
  const { statuses, everyStatus } = state;
  return el("div.tiles", { role: "group", "aria-label": "Findings by result" }, Object.entries(tally(everyStatus)).map(([label, each]) => {
    const isPicked = statuses.includes(label);
    const status = LABELS.filter((other) => (other === label) !== statuses.includes(other)).join(",");
    const pick = () => go(address(view, { status }), `tile-${label}`);
    const marks = { id: `tile-${label}`, class: `tile ${label}`, "aria-pressed": String(isPicked), title: MEANINGS[label] };
    return (each > 0 || isPicked) && button([el("b", number(each)), " ", word(label)], pick, marks);
  }));
}

const pointsOf = (results) => sum(results, (result) => (result.risk?.points ?? 0) * result.hosts.length);

function commandFor({ play, takesLimit }, hosts) {
  if (!play) return false;
  const start = `ansible-playbook ${data.inventory} ${play}`;
  const limit = hosts.length <= MOST_LINKS ? limitOf(hosts) : `--limit ‹${count(hosts.length, "host")}›`;
  const take = () => (takesLimit ? copyHosts(hosts, `${start} `) : copy(start, "Copied the command."));
  const words = (takesLimit ? `${start} ${limit}` : start).split(" ").map((each) => el("span", each));
  return el("div.command", el("code", joined(words, " ")), button("Copy command", take, { class: "copy" }));
}

// For results that one change fixes.
function howToFix(results) {
  const fix = data.fixes[results[0].change];
  const versions = groupBy(results.flatMap((result) => (result.safe ?? []).map((version) => ({ ...result, version }))), (each) => each.version);
  const safe = [...versions].map(([version, own]) => [el("code", version), ` for ${count(hostsOf(own).length, "host")}`]);
  return [el("p", remedy(fix.remedy), safe.length > 0 && [" The lowest safe version is ", joined(safe), "."]), commandFor(fix, hostsOf(results))];
}

function fixes() {
  const known = state.results.filter((result) => result.change !== undefined);
  const asked = known.filter((result) => result.label !== "advice");
  const fixable = asked.length ? asked : known;
  const ranked = [...groupBy(fixable, (result) => result.change)].sort(([a, own], [b, other]) => pointsOf(other) - pointsOf(own) || a - b);
  const total = pointsOf(fixable);
  const item = ([, results]) => {
    const checks = distinct(results.map((result) => result.check));
    const share = Math.round((100 * pointsOf(results)) / total);
    return el("li.card",
      el("div.lead",
        el("h4", el("span.quiet", "Goal: "), joined(checks.map((check) => checkLink(check.id, check.title)), " · ")),
        el("span.share", { title: count(pointsOf(results), "risk point") }, `${share || "under 1"}% of the risk`),
      ),
      howToFix(results),
      hostList(hostsOf(results)),
    );
  };
  const list = el("ol.fixes");
  return section("fixes", "What to fix first",
    !known.length && nothing("Nothing here is known to fail."),
    known.length > 0 && !asked.length && quiet("Nothing that the policy asks for fails here. These fixes are optional advice."),
    list,
    paged(list, ranked, item, "fixes", data.risk.mostFixes),
  );
}

// By cause, since one cause usually spoils several checks.
function unknowns() {
  const causes = [...groupBy(state.results.filter((result) => result.label === "unknown"), (result) => result.text).values()];
  causes.sort((a, b) => isSilence(b[0]) - isSilence(a[0]) || pointsOf(b) - pointsOf(a));
  const cells = (results) => {
    const checks = distinct(results.map((result) => result.check.id));
    return [observed(results[0]), joined(checks.map((id) => checkLink(id)), " "), hostList(hostsOf(results))];
  };
  return causes.length > 0 && section("unknowns", "What could not be read",
    quiet("These have no place in the ranking above. Any of them may hide a failure."),
    table({ Cause: 42, Checks: 30, Hosts: 28 }, causes, cells, "causes", 5),
  );
}

function changesTable(step) {
  const cells = (row) => [badge(row.change), row.subject.replace("gpus", "GPUs"), el("bdi", row.what), hostList(row.hosts)];
  return table({ Change: 10, In: 10, What: 50, Hosts: 30 }, state.changes, cells, "changes", step);
}

function drift() {
  return data.since && section("drift", `Changes since ${moment(data.since)}`,
    changesTable(8) || nothing("No change was seen in these hosts' findings, GPUs, firmware or people."),
  );
}

function notes() {
  const cells = (row) => [row.kind, [el("b", row.step), ": ", prose(row.reason)], hostList(row.hosts)];
  return state.notes.length > 0 && section("notes", "What harden did not do", table({ Kind: 12, Step: 58, Hosts: 30 }, state.notes, cells, "notes", 10));
}

function riskFigures() {
  const results = state.results.filter((result) => result.change !== undefined && result.label !== "advice");
  if (!results.length) return false;
  const cells = groupBy(results, ({ risk }) => `${risk.likelihood} ${risk.impact}`);
  const band = (points) => (points >= 32 ? "severe" : points >= 12 ? "serious" : points >= 4 ? "moderate" : "slight");
  const cell = (likelihood, impact) => {
    const findings = sum(cells.get(`${likelihood} ${impact}`) ?? [], (result) => result.hosts.length);
    return el(`td.${band(likelihood * impact)}`, findings > 0 && String(findings));
  };
  const threats = [...groupBy(results, (result) => result.check.threat)].map(([name, own]) => [name, pointsOf(own)]).sort((a, b) => b[1] - a[1]);
  return section("risk", "Where the risk is",
    el("div.pair",
      el("table.grid", { id: "matrix" },
        el("caption", "Findings by likelihood (down) and impact (across)"),
        el("tr", el("td"), data.risk.impacts.map((impact) => el("th", { scope: "col" }, impact))),
        [...data.risk.likelihoods].reverse().map((row) => el("tr", el("th", { scope: "row" }, row), data.risk.impacts.map((impact) => cell(row, impact)))),
      ),
      el("table.grid", { id: "threats" },
        el("caption", `${count(pointsOf(results), "point")} by threat`),
        threats.map(([name, points]) => el("tr", el("th", { scope: "row" }, name), el("td", meter({ fail: points, blank: threats[0][1] - points })), el("td", number(points)))),
      ),
    ),
    quiet("These count what fails or is pending. Points are likelihood times impact. Impact is severity times the host's data class, and likelihood rises on a host that is shared or exposed. The weights are model-labelled: a language model chose them. This ranking is an input to a risk analysis, and not one itself."),
  );
}

const legend = () => section("legend", "What the results mean", facts(LABELS.map((label) => [badge(label), MEANINGS[label]])));

function sources() {
  const trust = ({ kind, signer }) => (kind === "folder" ? "a folder, which is not signed" : signer ? `a bundle signed by ${signer}` : "a bundle whose signature was not examined");
  return data.sources.length > 0 && section("sources", "Where the whole report's evidence came from",
    table({ Source: 65, "What it is": 35 }, data.sources, (each) => [mono(each.path), trust(each)], "sources", 5),
  );
}

function searchResults() {
  const { found, doubtful, filter } = state;
  const has = (kind) => found[kind].length > 0 && state[kind].length > 0;
  const hosts = within(found.hosts, state.mask);
  const sections = [
    hosts.length > 0 && section("found-hosts", "Hosts", hostTable(hosts, 10)),
    has("gpus") && section("found-gpus", "GPUs", gpuTable(state.gpus, 10)),
    has("grants") && section("found-access", "Accounts", grantTable(10)),
    has("results") && section("found-findings", "Findings", hostList(hostsOf(found.results)), checkList(found.results)),
    doubtful.length > 0 && section("doubtful", `Where ${filter.q} cannot be ruled out`,
      quiet("These hosts did not answer, or a product's advisories could not be judged or listed in full."),
      hostList(hostsOf(doubtful)),
      checkList(doubtful),
    ),
    has("changes") && drift(),
    has("notes") && notes(),
    has("failures") && failures(),
    has("waivers") && waivers(),
    has("offboardings") && offboardings(),
  ].filter(Boolean);
  const onHosts = hostsOf(within(Object.values(found).flat(), state.mask)).length;
  const absence = CVE.test(filter.q) && !onHosts && quiet("A CVE is found only if the table of advisories had it when this report was written.");
  return [heading(onHosts ? `\u201c${filter.q}\u201d is found on ${count(onHosts, "host")}` : `\u201c${filter.q}\u201d is not found`), absence, sections];
}

function overview() {
  if (state.filter.q) return searchResults();
  return [verdict(), tiles("findings"), state.hosts.length > 0 && [fixes(), drift(), notes(), unknowns(), riskFigures(), legend(), sources()]];
}
