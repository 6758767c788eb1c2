// A period of audits. A profile has a digit for each control: the rank of a host's worst result, or "-" if it has no such check.
const DAY_LABELS = [...LABELS, "audited", "no_evidence"];
const ABSENT = -1;
const allSpans = linked(past?.spans);

const dayRange = (first, last) => (first === last ? past.days[first] : `${past.days[first]} to ${past.days[last]}`);
const spansInView = () => (state.spans ??= within(allSpans, state.mask));

// For each day, the hosts by what `labelOf` makes of their profile.
function byDay(labelOf) {
  const steps = Object.fromEntries(DAY_LABELS.map((label) => [label, new Int32Array(past.days.length + 1)]));
  for (const { profile, first, end, hosts } of spansInView()) {
    const step = steps[profile === ABSENT ? "no_evidence" : labelOf(past.profiles[profile])];
    if (step) {
      step[first] += hosts.length;
      step[end] -= hosts.length;
    }
  }
  const running = Object.fromEntries(DAY_LABELS.map((label) => [label, 0]));
  return past.days.map((_day, day) => Object.fromEntries(DAY_LABELS.map((label) => [label, (running[label] += steps[label][day])])));
}
const daysOf = (control) => byDay((profile) => LABELS[profile[control.column]]);

// Days that follow each other and have the same counts are one run.
function runsOf(days) {
  const runs = [];
  days.forEach((counts, day) => {
    const run = runs.at(-1);
    if (run && DAY_LABELS.every((label) => run.counts[label] === counts[label])) run.last = day;
    else runs.push({ first: day, last: day, counts });
  });
  return runs;
}

function chart(days, description, isSmall = false) {
  const most = Math.max(1, ...days.map((counts) => sum(Object.values(counts), Number)));
  const gap = days.length <= 100 && !isSmall ? 0.08 : 0;
  const columns = gap ? days.map((counts, day) => ({ first: day, last: day, counts })) : runsOf(days);
  const bars = columns.map(({ first, last, counts }) => {
    let top = 100;
    const present = DAY_LABELS.filter((label) => counts[label]);
    // One failing host in thousands must still be seen.
    const share = (label) => Math.max(isSmall ? 12 : 3, (100 * counts[label]) / most);
    const blocks = present.map((label) => {
      const height = share(label) * Math.min(1, 100 / sum(present, share));
      top -= height;
      return svg("rect", { class: label, x: first + gap, y: top, width: last - first + 1 - 2 * gap, height });
    });
    return svg("g", svg("title", `${dayRange(first, last)}: ${present.map((label) => `${counts[label]} ${word(label)}`).join(", ")}`), blocks);
  });
  const drawing = svg("svg", { viewBox: `0 0 ${days.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": description }, bars);
  if (isSmall) return el("div.chart.small", drawing);
  return el("div.chart", drawing, el("div.axis", el("span", past.days[0]), el("span", `Each column is a day, and its full height ${count(most, "host")}`), el("span", past.days.at(-1))));
}

const chartKey = (labels) => el("p.key", labels.map((label) => el(`span.${label}`, word(label))));

function controlHistory(name) {
  const control = past.controls.find((each) => nameOf(each) === name);
  if (!control) return false;
  const days = daysOf(control);
  const cells = ({ first, last, counts }) => [dayRange(first, last), number(last - first + 1), badges(counts)];
  return section("control-history", "Day by day",
    chart(days, `Hosts by their worst result for ${name} on each day. The table below has the figures.`),
    chartKey(DAY_LABELS.filter((label) => days.some((counts) => counts[label]))),
    table({ When: 30, Days: 10, Hosts: 60 }, runsOf(days), cells, "runs of days", 100),
  );
}

function coverage() {
  const days = byDay(() => "audited");
  const silent = runsOf(days.map((counts) => ({ audited: Math.sign(counts.audited) }))).filter((run) => !run.counts.audited);
  const lost = sum(silent, (run) => run.last - run.first + 1);
  const gaps = spansInView().filter((span) => span.profile === ABSENT).sort((a, b) => a.first - b.first || a.end - b.end);
  const cells = ({ first, end, hosts }) => [dayRange(first, end - 1), number(end - first), hostList(hosts)];
  return section("coverage", "Days with no evidence",
    el("p", el("b", `${number(days.length - lost)} of ${count(days.length, "day has", "days have")} evidence. `), lost > 0 && `No host has any on ${silent.map((run) => dayRange(run.first, run.last)).join(", ")}.`),
    chart(days, "Hosts with and without evidence on each day. The table below has the gaps."),
    chartKey(["audited", "no_evidence"]),
    table({ "No evidence": 30, Days: 10, Hosts: 60 }, gaps, cells, "gaps", 5),
  );
}

const seen = (row) => [el("div", row.first_seen), row.last_seen !== row.first_seen && el("div", `to ${row.last_seen}`)];

function failures() {
  const length = (row) => (row.may_be_older || !row.ended ? `at least ${row.days ? count(row.days, "day") : "one audit"}` : row.days ? count(row.days, "day") : "under a day");
  const tone = { open: "fail", no_evidence: "unknown", fixed: "pass", waived: "waived" };
  const cells = (row) => [
    [checkLink(row.check), row.advice && [" ", badge("advice")]],
    [el("b", length(row)), row.days_unseen > 0 && el("div.quiet", `${count(row.days_unseen, "day")} not seen`)],
    seen(row),
    [badge(tone[row.outcome] ?? "not_applicable", past.outcomes[row.outcome]), row.ended && el("div", row.ended)],
    hostList(row.hosts),
  ];
  return section("failures", "How long each failure lasted",
    quiet("A failure lasts from the first audit that shows it, pending included, to the first that shows it to be over. A day with no evidence, or an unknown, ends none."),
    table({ Check: 27, Lasted: 15, "Seen failing": 14, Outcome: 16, Hosts: 28 }, state.failures, cells, "failures", 15) || nothing("No audit of the period shows a failure in this view."),
  );
}

const inView = (ranges) => expand(ranges).filter((host) => state.mask[host]);

function waivers() {
  const cells = (row) => [
    checkLink(row.check),
    [el("bdi", row.reason), el("div.quiet", `Approved by ${row.approver}, until ${row.expires}`)],
    seen(row),
    inView(row.used).length ? hostList(inView(row.used)) : `None of the ${count(row.hosts.length, "host")} that had it`,
  ];
  return section("waivers", "Waivers",
    table({ Check: 24, Reason: 34, "In the policy": 17, "Used on": 25 }, state.waivers, cells, "waivers", 15) || nothing("No audit of the period had a waiver in this view."),
  );
}

function offboardings() {
  const proof = (row) => (!row.source ? "None was found. The time is that of the first audit that shows it." : [mono(row.source), el("div.quiet", row.signer ? `Signed by ${row.signer}` : "No signature was verified")]);
  const cells = (row) => [
    moment(row.time),
    [el("b", `${row.action} `, el("bdi", row.person || row.key)), row.operator && el("div.quiet", `by ${row.operator}`), row.left_to_others.map((step) => el("div.quiet", "Left to others: ", prose(step)))],
    [inView(row.done).length > 0 && hostList(inView(row.done)), inView(row.missed).length > 0 && [badge("fail", "missed"), hostList(inView(row.missed))]],
    proof(row),
  ];
  return section("offboardings", "Offboardings",
    table({ When: 17, Who: 28, Hosts: 27, Record: 28 }, state.offboardings, cells, "offboardings", 15) || nothing("No offboarding of the period is in this view."),
  );
}

function historyView() {
  const period = dayRange(0, past.days.length - 1);
  const controls = controlsInView(past.controls);
  if (state.filter.control && controls.length) {
    return [heading(titleOf(controls[0])), quiet(`${period}. ${PARTIAL}`), controlHistory(state.filter.control), failures(), waivers(), coverage()];
  }
  const cells = (control) => {
    const days = daysOf(control);
    const failing = days.filter((counts) => counts.fail).length;
    return [controlLink(nameOf(control), [el("b", control.id), ` ${control.title}`], "history"), chart(days, `${control.id} fails on ${count(failing, "day")}`, true), number(failing)];
  };
  const draw = (own) => table({ Control: 38, [period]: 50, "Days failing": 12 }, own, cells, "controls", 100);
  return [
    heading(`History of ${period}`),
    quiet("Each audit is judged under its own policy, as of its own day. A host's last audit of a day stands for that day, and for no other."),
    coverage(),
    section("by-control", "Each control", chartKey([...LABELS, "no_evidence"]), frameworkDrawers(controls, draw, controls.length <= 25)),
    failures(),
    waivers(),
    offboardings(),
  ];
}
