// The frameworks' controls. A control is counted by all of its checks, whichever of them the filter shows.
const PARTIAL = "A check is partial evidence for a control, and no more. Each host is counted by its worst result. The mappings are model-labelled: a language model made them.";
const OF_ADVICE = "\u201cOptional advice\u201d marks hosts that fall short of a control only through checks that their policy does not ask for. That fails no run, but the control is not met there: findings.json and OSCAL count those hosts by the check's true status.";
const standings = new Map();

const controlLink = (name, text, view = "controls") => el("a", { href: address(view, { control: name }, { hosts: state.filter.hosts }) }, text);
const titleOf = (control) => `${data.frameworks[control.framework].name}, ${control.id}${control.title ? `: ${control.title}` : ""}`;

function standingOn(control) {
  if (!standings.has(control)) {
    const results = control.checks.flatMap((id) => checksById.get(id) ?? []).flatMap((check) => check.results);
    const bearing = results.filter((result) => result.check.controls.includes(nameOf(control)));
    // A check that the policy gave nothing to go by speaks for no control, and neither does old evidence.
    const worst = worstOfHosts(bearing, (result) => (result.unexamined ? "unknown" : result.label));
    data.hosts.forEach((host, place) => host.answered || (worst[place] = rank("unknown")));
    standings.set(control, worst);
  }
  return standings.get(control);
}

function controlCounts(control) {
  const worst = standingOn(control);
  const counts = new Array(LABELS.length + 1).fill(0);
  for (const host of state.numbers) counts[worst[host]] += 1;
  return Object.fromEntries(LABELS.map((label, place) => [label, counts[place]]));
}

function controlsInView(controls) {
  const { filter, results, keepsId, numbers } = state;
  if (filter.control) return controls.filter((control) => nameOf(control) === filter.control);
  const finds = searchFor(filter.q);
  const named = filter.q ? controls.filter((control) => finds("notes", { step: nameOf(control), reason: control.title })) : [];
  if (named.length) return named;
  const shown = new Set(results.filter((result) => !isSilence(result) || keepsId(REACHABLE)).map((result) => result.check.id));
  const isNarrowed = filter.q || filter.status;
  return controls.filter((control) => control.checks.some((id) => (isNarrowed ? numbers.length > 0 && shown.has(id) : keepsId(id))));
}

function controlSheet(control) {
  const worst = standingOn(control);
  const counts = controlCounts(control);
  const short = LABELS.filter((label) => counts[label] && !isSettled(label));
  const unexamined = distinct(state.results.filter((result) => result.unexamined).map((result) => result.check.id));
  const { caveat } = data.frameworks[control.framework];
  return [
    heading(titleOf(control)),
    el("div.card", { id: "standing" },
      meter(counts),
      el("p", `${count(state.numbers.length, "host")}: `, badges(counts)),
      facts(short.map((label) => [badge(label), hostList(state.numbers.filter((host) => worst[host] === rank(label)))])),
    ),
    counts.advice > 0 && el("p.notice", OF_ADVICE),
    unexamined.length > 0 && el("p.notice", "The policy gives ", joined(unexamined.map((id) => checkLink(id))), " nothing to go by, so the control is unknown on those hosts."),
    quiet(PARTIAL, caveat && ` ${caveat}`),
    past && controlHistory(nameOf(control)),
    checksByTier(state.results),
  ];
}

function frameworkDrawers(controls, draw, isFirstOpen = true) {
  const byFramework = groupBy(controls, (control) => control.framework);
  const shown = Object.entries(data.frameworks).filter(([prefix]) => byFramework.has(prefix) || !state.isPartial);
  return el("div.checks", shown.map(([prefix, framework], index) => {
    const own = byFramework.get(prefix) ?? [];
    const summary = [el("b.title", framework.name), el("span.quiet", `evidence on ${count(own.length, "control")}`)];
    const content = () => [framework.caveat && quiet(framework.caveat), draw(own, framework)];
    return fill(drawer(summary, content, isFirstOpen && (index === 0 || controls.length <= 25)), [{ "data-framework": prefix }]);
  }));
}

function controlsView() {
  const controls = controlsInView(data.controls);
  if (state.filter.control && controls.length) return controlSheet(controls[0]);
  const cells = (control) => {
    const counts = controlCounts(control);
    return [controlLink(nameOf(control), [el("b", control.id), ` ${control.title}`]), number(control.checks.length), [meter(counts), badges(counts)]];
  };
  const draw = (own, framework) => [
    table({ Control: 47, Checks: 8, Hosts: 45 }, own, cells, "controls", 100),
    el("h3", "What a host cannot show"),
    facts(Object.entries(framework.beyond_a_host)),
  ];
  return [heading("Evidence by framework"), quiet(PARTIAL), quiet(OF_ADVICE), controls.length ? frameworkDrawers(controls, draw) : nothing("No control is in this view.")];
}
