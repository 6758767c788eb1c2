// From the address to what is in view. Every figure of every view is worked out from the result of `select`.
const FIELDS = ["q", "hosts", "control", "area", "severity", "check", "status"];
const CVE = /^CVE-\d{4}-\d{4,}$/i;
// Identifiers, in which a search may begin anywhere, and then text, in which it begins at a word.
const SEARCHED = {
  results: ({ text, check }) => [[check.id], [text, check.title, check.expected, check.why, check.remedy, check.threat, ...check.controls]],
  hosts: (host) => [[host.name], [...host.groups, host.data_class]],
  gpus: ({ kind, address, serial, uuid }) => [[address, serial, uuid, kind.name, kind.vendor, kind.driver_version, ...Object.values(kind.firmware)], []],
  grants: (row) => [[row.account, ...row.keys], [row.kind.replaceAll("_", " "), row.owner, row.expires, ...row.groups, ...row.principals, ...row.sources, ...(row.sudo ?? [])]],
  changes: (row) => [[], [row.what, word(row.change)]],
  notes: (row) => [[], [row.kind, row.step, row.reason]],
  failures: (row) => [[row.check], [past.outcomes[row.outcome]]],
  waivers: (row) => [[row.check], [row.reason, row.approver]],
  offboardings: (row) => [[row.person, row.key], [row.operator]],
};

const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

function searchFor(query) {
  // SC-2 is not SC-28, and neither is one CVE the start of a longer one.
  const end = /(^| )(CVE-\d{4}-\d{4,}|[a-z]{2}-\d+)$/i.test(query) ? "(?!\\d)" : "";
  const anywhere = new RegExp(escaped(query) + end, "i");
  const atWord = new RegExp((/^[a-z\d]/i.test(query) ? "(?<![a-z\\d])" : "") + escaped(query) + end, "i");
  const isHost = names.includes(query);
  return (kind, row) => {
    if (kind === "hosts" && isHost) return row.name === query;
    const [identifiers, texts] = SEARCHED[kind](row);
    return identifiers.some((each) => each && anywhere.test(each)) || texts.some((each) => each && atWord.test(each));
  };
}

// A name, a group, a shell pattern, or ranges as Slurm and Ansible write them. Never a part of a name: gpu1 is not gpu10.
function matcherOf(term) {
  const ranges = [];
  const source = term.split(/(\[[\d,:-]+\]|[*?])/).map((part, index) => {
    if (index % 2 === 0) return escaped(part);
    if (part[0] !== "[") return part === "*" ? ".*" : ".";
    ranges.push(part.slice(1, -1).split(",").map((range) => range.split(/[:-]/)));
    return "(\\d+)";
  });
  const pattern = new RegExp(`^${source.join("")}$`, "is");
  const isInRange = (digits, index) =>
    ranges[index].some(([first, last = first]) => +digits >= +first && +digits <= +last && digits === String(+digits).padStart(first.length, "0"));
  return (name, host) => term === "all" || pattern.exec(name)?.slice(1).every(isInRange) || data.hosts[host]?.groups.includes(term);
}

function namedHosts(text) {
  if (names.includes(text)) return { mask: Uint8Array.from(names, (name) => name === text), strangers: [] };
  const terms = text.replace(/^\s*--limit[ =]/, "").match(/(?:\[[^\]]*\]|[^\s,'"])+/g) ?? [];
  const numbers = new Map(names.map((name, host) => [name, host]));
  const mask = new Uint8Array(names.length).fill(terms.every((term) => term[0] === "!"));
  const strangers = [];
  for (const term of terms.sort((a, b) => (a[0] === "!") - (b[0] === "!"))) {
    const name = term.replace(/^!/, "");
    const matches = !numbers.has(name) && matcherOf(name);
    const hosts = matches ? [...names.keys()].filter((host) => matches(names[host], host)) : [numbers.get(name)];
    for (const host of hosts) mask[host] = name === term;
    if (!hosts.length) strangers.push(name);
  }
  return { mask, strangers };
}

function checkFilter({ check: id, area, control, severity }) {
  const ofControl = new Set(allControls.find((each) => nameOf(each) === control)?.checks);
  return (check) =>
    (!id || check.id === id) &&
    (!area || areaOf(check.id) === area) &&
    (!control || ofControl.has(check.id)) &&
    (!severity || SEVERITIES.indexOf(check.severity) >= SEVERITIES.indexOf(severity));
}

// Of each kind of row, those that the search finds.
function searched(rows, query) {
  const finds = searchFor(query);
  const found = Object.fromEntries(Object.entries(rows).map(([kind, own]) => [kind, own.filter((row) => finds(kind, row))]));
  const naming = new Set(found.results);
  const doubtful = CVE.test(query) ? rows.results.filter((row) => !naming.has(row) && (row.mayHideCve || isSilence(row))) : [];
  return { found, doubtful };
}

const isSilence = (result) => result.check.id === REACHABLE && result.label !== "pass";

function select(filter) {
  const { mask: named, strangers } = namedHosts(filter.hosts);
  const keeps = checkFilter(filter);
  const keepsId = (id) => id === undefined || (checksById.get(id) ?? [{ id }]).some(keeps);
  // A host that did not answer stays, whatever the checks: nothing rules it out.
  const kept = (kind) => ROWS[kind].filter((row) => (kind === "results" ? keeps(row.check) || isSilence(row) : keepsId(row.check)));
  const rows = Object.fromEntries(Object.keys(ROWS).map((kind) => [kind, within(kept(kind), named)]));
  const unsearched = filter.q ? rows.results.filter((row) => isSilence(row) || row.isCut) : [];
  const { found, doubtful } = filter.q ? searched(rows, filter.q) : { found: {}, doubtful: [] };
  let mask = named;
  if (filter.q) {
    mask = maskOf([...Object.values(found).flat(), ...doubtful]);
    // A kind of row that the search does not find is narrowed to the hosts on which it found something.
    for (const kind in rows) {
      const own = kind === "results" ? [...found.results, ...doubtful] : found[kind];
      rows[kind] = own.length && kind !== "hosts" ? own : within(rows[kind], mask);
    }
  }
  const everyStatus = rows.results;
  const statuses = filter.status.split(",").filter(Boolean);
  if (statuses.length) {
    rows.results = everyStatus.filter((row) => statuses.includes(row.label));
    mask = maskOf(rows.results);
    for (const kind in rows) rows[kind] = within(rows[kind], mask);
  }
  const narrowed = (own) => (statuses.length ? within(own.filter((row) => statuses.includes(row.label)), mask) : own);
  if (found.results) found.results = narrowed(found.results);
  const isOfChecks = Boolean(filter.check || filter.area || filter.control || filter.severity);
  if (isOfChecks && !filter.q) rows.hosts = within(rows.hosts, maskOf(rows.results));
  return {
    ...rows,
    filter,
    mask,
    strangers,
    statuses,
    everyStatus,
    found,
    doubtful: narrowed(doubtful),
    unsearched,
    keepsId,
    isOfChecks,
    isPartial: isOfChecks || Boolean(filter.q) || data.only.length > 0,
    numbers: rows.hosts.map((host) => host.hosts[0]),
    // A status picks the hosts, and hides none of their failures from the verdict.
    standing: worstOfHosts(statuses.length ? within(everyStatus, mask) : everyStatus),
  };
}

// For each host, the rank of its worst result. It is past the last label for a host with none.
function worstOfHosts(results, labelOf = (result) => result.label) {
  const worst = new Uint8Array(names.length).fill(LABELS.length);
  for (const result of results) {
    const own = rank(labelOf(result));
    for (const host of result.hosts) if (own < worst[host]) worst[host] = own;
  }
  return worst;
}
