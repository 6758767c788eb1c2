// Findings, by check.
const TIERS = [
  ["open", "Failing or pending", ["fail", "pending"]],
  ["unread", "Could not be read", ["unknown"]],
  ["optional", "Optional advice", ["advice"]],
  ["excepted", "Waived", ["waived"]],
  ["passing", "Passing", ["pass"]],
  ["absent", "Not applicable", ["not_applicable"]],
];
const isSettled = (label) => label === "pass" || label === "not_applicable";
const observed = (result) => el("bdi", unfolding(result.text, (text) => prose(text).map(marked), "of it"));

// Results that differ only in their hosts' risk are one row.
function resultRows(results) {
  const alike = groupBy(results, (result) => `${result.label} ${result.status} ${result.text}`);
  const rows = [...alike.values()].map((own) => ({ ...own[0], hosts: hostsOf(own) }));
  return rows.sort((a, b) => rank(a.label) - rank(b.label) || b.hosts.length - a.hosts.length);
}

function checkDetails(check, results) {
  const open = results.filter((result) => ATTENTION.includes(result.label));
  const silent = check.id === REACHABLE ? [] : state.everyStatus.filter(isSilence);
  const wanted = hostsOf([...open, ...silent]);
  const changes = [...groupBy(results.filter((result) => result.change !== undefined), (result) => result.change).values()];
  const cells = (row) => [[badge(row.label), row.label === "advice" && row.status !== "fail" && ` ${row.status}`], observed(row), hostList(row.hosts, isSettled(row.label))];
  const controls = check.controls.filter((name) => allControls.some((each) => nameOf(each) === name));
  const rows = resultRows(results);
  const isAlone = state.hosts.length === 1;
  return [
    isAlone ? rows.map((row) => el("p", observed(row))) : table({ Result: 14, Observed: 52, Hosts: 34 }, rows, cells, "distinct results", state.filter.check ? 25 : 8),
    facts([
      ["Expected", prose(check.expected)],
      ["Why", prose(check.why)],
      ["Fix", changes.length ? changes.map(howToFix) : remedy(check.remedy)],
    ]),
    el("p.mapped.on-screen", `Threat: ${check.threat}. `, controls.length > 0 && ["Controls: ", joined(controls.map((name) => controlLink(name, name)))]),
    el("p.actions",
      !isAlone && limitButton(wanted, `Copy --limit of the ${count(wanted.length, "host")} failing, pending, unknown or silent`),
      !state.filter.check && checkLink(check.id, "Show only this check"),
    ),
  ];
}

function checkCard({ check, results }, isOpen) {
  const counts = tally(results);
  const summary = [
    el(`span.severity.${check.severity}`, check.severity),
    el("span.title", check.title, " ", el("code", check.id)),
    state.hosts.length === 1 ? badge(LABELS.find((label) => counts[label])) : badges(counts),
  ];
  const card = drawer(summary, () => checkDetails(check, results), isOpen);
  const printsWhole = results.some(({ label }) => !isSettled(label) && (label !== "advice" || state.isOfChecks));
  return fill(card, [{ "data-check": check.id, "data-prints": printsWhole && "whole" }]);
}

// What is known to be wrong comes first, and within a tier the greatest risk.
function rankedChecks(results) {
  const ranked = [...groupBy(results, (result) => result.check)].map(([check, own]) => {
    const tier = TIERS.findIndex(([, , labels]) => own.some((result) => labels.includes(result.label)));
    return { check, results: own, tier, points: pointsOf(own.filter((result) => TIERS[tier][2].includes(result.label))) };
  });
  return ranked.sort((a, b) => a.tier - b.tier || b.points - a.points);
}

function checkList(results) {
  const ranked = rankedChecks(results);
  return el("div.checks", ranked.map((each) => checkCard(each, ranked.length <= 3)));
}

function checksByTier(results) {
  const ranked = rankedChecks(results);
  const isFew = ranked.length <= 25;
  const isOpen = ({ check, tier }, index) => (state.filter.check ? check.id === state.filter.check : tier === 0 && index === 0);
  return [...groupBy(ranked, (each) => each.tier)].map(([tier, own]) => {
    const [id, title, [label]] = TIERS[tier];
    const cards = () => el("div.checks", own.map((each, index) => checkCard(each, isOpen(each, index))));
    const folds = isSettled(label) && !isFew && !state.statuses.length;
    const onPaper = el("p.on-paper.mono", own.map((each) => each.check.id).join(", "));
    return section(id, [title, " ", el("span.quiet", count(own.length, "check"))],
      label === "advice" && quiet(MEANINGS.advice),
      folds ? [el("div.on-screen", drawer(el("span.title", "Show these checks"), cards)), onPaper] : cards(),
    );
  });
}

function findings() {
  return [
    heading("Findings"),
    tiles("findings"),
    narrowedBySearch("results", "findings"),
    state.results.length ? checksByTier(state.results) : nothing("No finding matches this filter."),
  ];
}
