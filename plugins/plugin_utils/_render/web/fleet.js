// Hosts, their GPUs, and who can reach them.
const evidenceAge = (host) => (host.collected_at ? `${host.age} old` : "none");
const stakes = (host) => [host.data_class, host.shared && "shared", host.exposed && "exposed"].filter(Boolean).join(", ");

function hostTable(hosts, step) {
  const open = names.map(() => []);
  for (const result of state.results) if (ATTENTION.includes(result.label)) for (const host of result.hosts) open[host].push(result);
  const rows = hosts.map((host) => {
    const results = open[host.hosts[0]];
    return { host, results, points: sum(results, (result) => (result.label === "unknown" ? 0 : result.risk.points)) };
  });
  rows.sort((a, b) => a.host.answered - b.host.answered || b.points - a.points);
  const chips = ({ host, results }) =>
    [...groupBy([...results].sort((a, b) => rank(a.label) - rank(b.label)), (result) => `${result.label} ${areaOf(result.check.id)}`).values()].map((own) => {
      const [{ label, check }] = own;
      return [link("findings", { hosts: host.name, area: areaOf(check.id) }, { class: `badge ${label}` }, `${areaOf(check.id)}: ${own.length} ${label}`), " "];
    });
  const cells = (row) => [
    [hostLink(row.host.hosts[0]), el("div.quiet", stakes(row.host))],
    row.host.answered ? evidenceAge(row.host) : badge("unknown", row.host.stale ? evidenceAge(row.host) : "no answer"),
    row.host.answered || row.points ? number(row.points) : "–",
    row.results.length ? chips(row) : el("span.quiet", "Nothing in this view"),
  ];
  return table({ Host: 22, Evidence: 16, "Risk points": 10, "Needs attention": 52 }, rows, cells, "hosts", step);
}

function hostSheet(host) {
  return [
    heading("Host ", el("bdi", host.name)),
    facts([
      ["Evidence", host.collected_at ? `${moment(host.collected_at)}, ${evidenceAge(host)}${host.stale ? ". That is too old to stand for the host today." : ""}` : "none"],
      ["Policy", `profile ${host.profile}, data class ${host.data_class}`],
      host.groups.length > 0 && ["Groups", joined(host.groups.map((group) => link("hosts", { hosts: group }, group)))],
      host.shared && ["Shared", host.shared],
      host.exposed && ["Exposed", host.exposed],
    ]),
    tiles("hosts"),
    checksByTier(state.results),
    notes(),
    state.gpus.length > 0 && section("own-gpus", "GPUs", gpuTable(state.gpus)),
    state.grants.length > 0 && section("own-access", "Accounts", grantTable()),
    unreadParts(),
  ];
}

function hostsView() {
  if (state.hosts.length === 1) return hostSheet(state.hosts[0]);
  return [heading("Hosts, the greatest risk first"), tiles("hosts"), hostTable(state.hosts) || nothing("No host matches this filter.")];
}

// The layouts of the InfoROM's parts follow from its image version, and a check judges its checksum.
const isDetail = (part) => part.startsWith("inforom_");
const modelOf = (kind) => kind.name ?? kind.vendor;
const settingsOf = (kind) => ({ driver: kind.driver_version, ...kind.firmware, ecc: kind.ecc });

// For each kind of GPU, the settings in which it differs from most GPUs of its model in the whole fleet.
const oddities = new Map();
const kindSizes = new Map();
for (const gpus of groupBy(ROWS.gpus, (gpu) => modelOf(gpu.kind)).values()) {
  const kinds = [...groupBy(gpus, (gpu) => gpu.kind)];
  const shares = new Map();
  const most = {};
  for (const [kind, own] of kinds) {
    kindSizes.set(kind, own.length);
    for (const [part, value] of Object.entries(settingsOf(kind))) {
      shares.set(`${part} ${value}`, (shares.get(`${part} ${value}`) ?? 0) + own.length);
      if (value) most[part] = Math.max(most[part] ?? 0, shares.get(`${part} ${value}`));
    }
  }
  for (const [kind] of kinds) {
    const odd = Object.entries(settingsOf(kind)).filter(([part, value]) => value && shares.get(`${part} ${value}`) < most[part]);
    oddities.set(kind, odd.map(([part]) => part));
  }
}

function setting(kind, part) {
  const value = settingsOf(kind)[part];
  const shown = value && part !== "ecc" ? link("gpus", { q: value }, mono(value)) : mono(value);
  return oddities.get(kind).includes(part) ? [shown, " ", badge("pending", "differs")] : shown;
}

function gpuTable(gpus, step) {
  const commonness = ({ kind }) => (oddities.get(kind).length ? kindSizes.get(kind) : ROWS.gpus.length);
  const oddFirst = [...gpus].sort((a, b) => commonness(a) - commonness(b));
  const cells = ({ kind, address, serial, uuid, hosts }) => [
    hostLink(hosts[0]),
    [el("bdi", modelOf(kind)), el("div", mono(address))],
    [mono(serial), el("div.quiet", mono(uuid))],
    setting(kind, "vbios"),
    oddities.get(kind).filter((part) => part !== "vbios").map((part) => el("div", `${part} `, setting(kind, part))),
  ];
  return table({ Host: 13, "Model and PCI address": 21, "Serial number and UUID": 31, VBIOS: 19, "Other differences": 16 }, oddFirst, cells, "GPUs", step);
}

function unreadParts(parts = ["GPUs", "accounts"]) {
  const unread = { GPUs: (host) => host.gpus === null, accounts: (host) => !host.access_known };
  return parts.map((part) => {
    const hosts = state.hosts.filter(unread[part]);
    return hosts.length > 0 && el("div.notice", `The ${part} of these hosts could not be read: `, hostList(hostsOf(hosts)));
  });
}

function gpusView() {
  const kinds = [...groupBy(state.gpus, (gpu) => gpu.kind)].sort(([a, own], [b, other]) => modelOf(a).localeCompare(modelOf(b)) || other.length - own.length);
  const cells = ([kind, gpus]) => {
    const others = Object.keys(kind.firmware).filter((part) => part !== "vbios" && (!isDetail(part) || state.filter.q || oddities.get(kind).includes(part)));
    const modes = { "MIG ": kind.mig, "partition ": kind.compute_partition, "confidential ": kind.confidential_mode };
    return [
      [el("b", number(gpus.length)), " × ", el("bdi", modelOf(kind))],
      ["driver", "vbios", ...others].map((part) => el("div", el("span.quiet", `${part} `), setting(kind, part))),
      [el("div", el("span.quiet", "ECC "), setting(kind, "ecc")), Object.entries(modes).map(([name, value]) => value && el("div", el("span.quiet", name), mono(value)))],
      hostList(hostsOf(gpus)),
    ];
  };
  return [
    heading("GPUs and firmware"),
    narrowedBySearch("gpus", "GPUs"),
    quiet("Versions are as each GPU reports them: they show drift, not integrity. \u201cDiffers\u201d compares a GPU with all of its model in the report."),
    unreadParts(["GPUs"]),
    kinds.length
      ? [section("kinds", "By model and firmware", table({ GPUs: 22, Versions: 32, Modes: 20, Hosts: 26 }, kinds, cells, "kinds", 10)), section("each-gpu", "Each GPU, the odd ones first", gpuTable(state.gpus))]
      : nothing("No GPU is in this view."),
  ];
}

function grantTable(step) {
  const wayIn = ({ keys, sources, owner, principals }) => [
    keys.length ? `${count(keys.length, "key")} from ${sources.join(", ")}` : owner.includes("the directory") ? "the directory's keys" : "no key",
    principals.length > 0 && `; a certificate for ${principals.join(", ")}`,
    keys.map((key) => el("div.quiet", mono(key))),
  ];
  const cells = (row) => [
    [el("b", el("bdi", row.account)), el("div.quiet", row.kind === "not_in_roster" ? badge("fail", "not in the roster") : row.kind.replace("_", " "), row.owner && `, of ${row.owner}`, row.expires && `, until ${row.expires}`)],
    row.groups.join(", ") || "–",
    row.sudo === null ? badge("unknown") : row.sudo.length ? row.sudo.map((rule) => el("div.rule", mono(rule))) : "none",
    wayIn(row),
    hostList(row.hosts),
  ];
  return table({ Account: 16, Groups: 13, sudo: 28, "Way in": 23, Hosts: 20 }, state.grants, cells, "accounts", step);
}

function accessView() {
  return [
    heading("Who can reach what"),
    narrowedBySearch("grants", "accounts"),
    quiet("Local accounts, the role groups, the members of ", el("code", "gpusec_groups"), ", everyone with a sudo rule, and the keys in files that sshd would accept from outside the cluster. A row says so where a directory's accounts could not be listed."),
    unreadParts(["accounts"]),
    grantTable() || nothing("No account is in this view."),
  ];
}
