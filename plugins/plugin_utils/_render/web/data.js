// The report's data, linked up. A host is its number in `names`, and a mask has a 1 for each host of a set.
const data = JSON.parse(document.getElementById("data").textContent);
const { names, labels: LABELS, history: past } = data;
const ATTENTION = LABELS.slice(0, LABELS.indexOf("advice"));
const SEVERITIES = ["low", "medium", "high", "critical"];
const REACHABLE = "host.reachable";
const WORDS = { advice: "optional advice", not_applicable: "not applicable", no_evidence: "no evidence", mended: "fixed" };

const word = (label) => WORDS[label] ?? label;
const rank = (label) => LABELS.indexOf(label);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const distinct = (items) => [...new Set(items)];
const areaOf = (id) => id.split(".")[0];
const nameOf = (control) => `${control.framework} ${control.id}`;

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(item);
  }
  return groups;
}

function expand(ranges) {
  const hosts = [];
  for (const range of ranges ? ranges.split(",") : []) {
    const [first, last = first] = range.split("-").map(Number);
    for (let host = first; host <= last; host += 1) hosts.push(host);
  }
  return hosts;
}

function maskOf(rows) {
  const mask = new Uint8Array(names.length);
  for (const row of rows) for (const host of row.hosts) mask[host] = 1;
  return mask;
}

function hostsOf(rows) {
  if (rows.length === 1) return rows[0].hosts;
  return distinct(rows.flatMap((row) => row.hosts)).sort((a, b) => a - b);
}

// A row with only these of its hosts. It is left out if it has none of them.
function within(rows, mask) {
  if (!mask.includes(0)) return rows;
  return rows.flatMap((row) => {
    const hosts = row.hosts.filter((host) => mask[host]);
    return hosts.length ? [{ ...row, hosts }] : [];
  });
}

const linked = (rows = []) => rows.map((row) => ({ ...row, hosts: expand(row.hosts) }));
const ROWS = {
  results: data.checks.flatMap((check) => (check.results = linked(check.results.map((result) => ({ ...result, check }))))),
  hosts: data.hosts.map((host, number) => ({ ...host, name: names[number], hosts: [number] })),
  gpus: data.hosts.flatMap((host, number) =>
    (host.gpus ?? []).map(([kind, address, serial, uuid]) => ({ kind: data.kinds[kind], address, serial, uuid, hosts: [number] })),
  ),
  grants: linked(data.grants),
  changes: linked(data.changes).map((row) => ({ ...row, check: row.subject === "findings" ? row.what.split(" ")[0] : undefined })),
  notes: linked(data.notes),
  failures: linked(past?.failures),
  waivers: linked(past?.waivers),
  offboardings: linked(past?.offboardings),
};
const checksById = groupBy(data.checks, (check) => check.id);
const allControls = [...groupBy([...data.controls, ...(past?.controls ?? [])], nameOf).values()].map(([first]) => first);
