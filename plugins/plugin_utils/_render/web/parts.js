// What the views are made of. Every text becomes a text node, so nothing from a host is ever markup.
const MOST_LINKS = 8;
const MOST_LETTERS = 420;
// Linux takes no argument over 128 KiB.
const LONGEST_LIMIT = 120000;
let state = null;

function fill(node, parts) {
  for (const part of parts.flat(Infinity)) {
    if (part instanceof Node || (part && typeof part === "string") || typeof part === "number") node.append(part);
    else if (part) {
      for (const [name, value] of Object.entries(part)) {
        if (typeof value === "function") node.addEventListener(name, value);
        else if (value !== false && value !== undefined) node.setAttribute(name, value);
      }
    }
  }
  return node;
}

// `el("p.quiet", {attribute: value, event: handler}, children)`. What is false or empty is left out.
function el(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), [classes.length > 0 && { class: classes.join(" ") }, parts]);
}

const svg = (tag, ...parts) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), parts);
const number = (value) => value.toLocaleString("en");
const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;
const moment = (time) => `${time.slice(0, 16).replace("T", " ")} UTC`;
const joined = (items, between = ", ") => items.flatMap((item, index) => (index ? [between, item] : [item]));
const badge = (label, text = word(label)) => el(`span.badge.${label}`, text);
const quiet = (...parts) => el("p.quiet", parts);
const mono = (text) => el("bdi.mono", text ?? "–");
const button = (text, click, ...parts) => el("button", { type: "button", click }, text, parts);
const section = (id, title, ...parts) => el("section", { id }, el("h3", title), parts);
const heading = (...parts) => el("h2", { tabindex: -1 }, parts);
const facts = (pairs) => el("dl", pairs.filter(Boolean).map(([name, value]) => [el("dt", name), el("dd", value)]));

// Text in backticks is code, and so is the name of a variable in a remedy.
function prose(text, code = /`([^`]+)`/) {
  return text.split(code).map((part, index) => (index % 2 ? el("code", part.replace(/^`|`$/g, "")) : part));
}
const remedy = (text) => prose(text, /(`[^`]+`|(?<![\w/.-])[a-z]+(?:_[a-z0-9]+){2,}(?![\w/]|\.\w)|\bgpusec_\w+)/);

function marked(text) {
  if (!state.filter.q || typeof text !== "string") return text;
  return text.split(new RegExp(`(${escaped(state.filter.q)})`, "i")).map((part, index) => (index % 2 ? el("mark", part) : part));
}

function address(view, changes = {}, base = state.filter) {
  const pairs = Object.entries({ ...base, ...changes }).filter(([, value]) => value);
  return `#${view}${pairs.length ? `?${new URLSearchParams(pairs)}` : ""}`;
}
const link = (view, changes, ...parts) => el("a", { href: address(view, changes) }, parts);
// These two leave the filters that would hide a part of their subject.
const hostLink = (host) => el("a", { href: address("hosts", { hosts: names[host] }, {}) }, mono(names[host]));
const checkLink = (id, text = el("code", id)) => el("a", { href: address("findings", { check: id }, { hosts: state.filter.hosts }) }, text);

function say(text) {
  const toast = document.getElementById("toast");
  toast.textContent = text;
  clearTimeout(say.timer);
  say.timer = setTimeout(() => toast.replaceChildren(), 6000);
}

async function copy(text, message) {
  try {
    await navigator.clipboard.writeText(text);
    say(message);
  } catch {
    const dialog = document.getElementById("by-hand");
    dialog.querySelector("textarea").value = text;
    dialog.showModal();
    dialog.querySelector("textarea").select();
  }
}

const shellWord = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);
// A control character could end the line in a terminal, or its bracketed paste.
const plainName = (host) => names[host].replace(/\p{C}/gu, "?");
const limitOf = (hosts) => `--limit ${shellWord(hosts.map(plainName).join(","))}`;

function copyHosts(hosts, before = "") {
  const limit = limitOf(hosts);
  if (limit.length <= LONGEST_LIMIT) copy(before + limit, `Copied ${before ? "the command" : "--limit"} for ${count(hosts.length, "host")}.`);
  else copy(`${hosts.map(plainName).join("\n")}\n`, `Copied ${number(hosts.length)} names, too many for one line. Save them, and use --limit @FILE.`);
}

// There is none for no hosts, since Ansible takes an empty --limit for all of them.
function limitButton(hosts, text = "Copy --limit") {
  return hosts.length > 0 && button(text, () => copyHosts(hosts), { class: "copy", title: `Copy ${count(hosts.length, "host")} as --limit` });
}

// As gpu[001-120,125], which the Hosts field reads too.
function folded(hosts) {
  const split = hosts.map((host) => /^(.*?)(\d{1,9})(\D*)$/s.exec(names[host]) ?? [names[host], names[host], "", ""]);
  return [...groupBy(split, ([, before, digits, after]) => JSON.stringify([before, digits === "", after])).values()].map((alike) => {
    if (alike.length === 1) return alike[0][0];
    const runs = [];
    for (const digits of alike.map((each) => each[2]).sort((a, b) => a.length - b.length || a - b)) {
      const run = runs.at(-1);
      if (run && String(+run[1] + 1).padStart(run[0].length, "0") === digits) run[1] = digits;
      else runs.push([digits, digits]);
    }
    return `${alike[0][1]}[${runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",")}]${alike[0][3]}`;
  }).join(", ");
}

// Long text is shown in part until asked for. Paper has all of it.
function unfolding(text, draw, what) {
  if (text.length <= MOST_LETTERS) return draw(text);
  const hit = state.filter.q ? text.toLowerCase().indexOf(state.filter.q.toLowerCase()) : -1;
  // It keeps the start, the end, and what was searched for, each in whole words.
  const isKept = (at) => at < 160 || at > text.length - 80 || (hit >= 0 && Math.abs(at - hit) < 50);
  const words = [...text.matchAll(/[^ ,]{1,60}[ ,]*|[ ,]+/g)].map((word) => (isKept(word.index) ? word[0] : "\0"));
  const part = el("span.on-screen", draw(words.join("").replace(/\0+/g, "… ")), " ");
  const whole = el("span.on-paper", { tabindex: -1 }, draw(text));
  part.append(button(`Show all ${what}`, () => {
    part.remove();
    whole.className = "";
    whole.focus();
  }, { class: "plain" }));
  return [part, whole];
}

// With `isCountOnPaper`, a long list is printed as its length alone.
function hostList(hosts, isCountOnPaper = false) {
  const breakable = (text) => el("bdi.mono", joined(text.split(/(?<=,)/), null).map((part) => part ?? el("wbr")));
  const long = () => [el("b", count(hosts.length, "host")), " ", el(`span${isCountOnPaper ? ".on-screen" : ""}`, unfolding(folded(hosts), breakable, "hosts"))];
  return el("div.hosts", hosts.length <= MOST_LINKS ? joined(hosts.map(hostLink), " ") : long(), " ", hosts.length > 1 && limitButton(hosts));
}

// Draws the first of many items into `holder`, and says how many are left.
function paged(holder, items, draw, noun, step = 50) {
  const rest = el("p.rest");
  let shown = 0;
  function show(more) {
    const added = items.slice(shown, shown + more).map(draw);
    const isAsked = shown > 0;
    fill(holder, added);
    shown += added.length;
    rest.replaceChildren();
    if (shown < items.length) {
      const isNear = items.length - shown <= 4 * step;
      fill(rest, [
        `Showing ${number(shown)} of ${number(items.length)} ${noun}. `,
        !isNear && button(`Show ${4 * step} more`, () => show(4 * step)),
        " ",
        button("Show all", () => show(Infinity)),
      ]);
    }
    if (isAsked) fill(added[0], [{ tabindex: -1 }]).focus();
  }
  show(step);
  return rest;
}

// `columns` has each one's share of the width, by its title. On a narrow screen the cells are stacked under their titles.
function table(columns, items, cells, noun = "rows", step = undefined) {
  const titles = Object.keys(columns);
  const head = titles.map((title) => {
    const cell = el("th", { scope: "col" }, title);
    cell.style.width = `${columns[title]}%`;
    return cell;
  });
  const body = el("tbody");
  const row = (item) => el("tr", cells(item).map((cell, index) => el("td", { "data-title": titles[index] }, cell)));
  return items.length > 0 && [el("table", el("thead", el("tr", head)), body), paged(body, items, row, noun, step)];
}

// Its content is drawn when it is first opened.
function drawer(summary, draw, isOpen = false) {
  const details = el("details", { toggle: () => details.open && details.reveal() }, el("summary", summary));
  details.reveal = () => {
    if (details.children.length === 1) details.append(el("div.inside", draw()));
    details.open = true;
  };
  if (isOpen) details.reveal();
  return details;
}

// `counts` are by label, worst first.
const badges = (counts) => el("span.badges", Object.entries(counts).map(([label, each]) => each > 0 && [badge(label, `${number(each)} ${word(label)}`), " "]));

function meter(counts) {
  return el("div.meter", { "aria-hidden": true }, Object.entries(counts).filter(([, each]) => each).map(([label, each]) => {
    const part = el(`span.${label}`);
    part.style.flexGrow = each;
    return part;
  }));
}

function tally(results) {
  const counts = Object.fromEntries(LABELS.map((label) => [label, 0]));
  for (const result of results) counts[result.label] += result.hosts.length;
  return counts;
}

// For a view that has no row with the text that was searched for.
function narrowedBySearch(kind, plural) {
  const { filter, found, doubtful, numbers } = state;
  const isIndirect = filter.q && numbers.length > 0 && !found[kind].length && !(kind === "results" && doubtful.length);
  return isIndirect && quiet(`None of these has \u201c${filter.q}\u201d. They are the ${plural} of the ${count(numbers.length, "host")} on which it was found.`);
}

const nothing = (text) => el("p.nothing", text);
