const POLL = 1000, PATIENCE = 10e3; // milliseconds
const HOT_KEYS = 12;
const byId = id => document.getElementById(id);

const compact = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 3});
const number = n => n == null ? "–" : compact.format(Math.round(n * 10) / 10);
const percent = share => Number.isFinite(share) ? (Math.floor(share * 1000) / 10).toFixed(1) + "%" : "–";
const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
const hitRatio = f => percent(1 - f.PerSecond.Misses / f.PerSecond.Reads);
function duration(seconds) {
  if (seconds == null) return "–";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${number(seconds / size)} ${unit}`;
}

const rate = (label, colour, name) => ({label, colour, value: f => f.PerSecond[name]});
const charts = [
  new Chart("reads", {stacked: true, format: number, least: 2, series: [
    rate("Local tier", "teal", "LocalHits"), rate("Redis", "blue", "RedisHits"),
    rate("Bloom filter", "violet", "BloomDenials"), rate("Missed", "amber", "Misses")]}),
  new Chart("loads", {format: number, least: 2, series: [
    rate("Loads", "amber", "Loads"), rate("Failed", "red", "LoadErrors"), rate("Refused", "violet", "Rejections")]}),
  new Chart("latency", {format: duration, least: 0.002, series: [
    {label: "Median", colour: "blue", value: f => f.LoadTime?.P50}, {label: "99th percentile", colour: "violet", value: f => f.LoadTime?.P99}]}),
];

let latest = null;
let samples = []; // of {time, figures}; figures is by cache, with "" for all

const pill = (tone, text) => html("span", {class: "pill " + tone}, text);
function bar(share, colour) {
  const level = html("i", {class: colour});
  level.style.width = 100 * Math.min(share, 1) + "%";
  return html("span", {class: "bar"}, level);
}

// table takes columns of [heading, cell(row), class].
function table(id, rows, whenEmpty, columns) {
  const cells = row => columns.map(([, cell, kind = ""]) => html("td", {class: kind}, ...[cell(row)].flat()));
  const body = rows.length ? rows.map(cells) : [[html("td", {class: "muted", colspan: columns.length}, whenEmpty)]];
  const heading = columns.map(([title, , kind = ""]) => html("th", {class: kind, scope: "col"}, title));
  const next = html("tbody", {}, ...[heading, ...body].map(row => html("tr", {}, ...row)));
  // Leave a table alone while someone is copying from it.
  if (getSelection().isCollapsed || !byId(id).contains(getSelection().anchorNode)) byId(id).replaceChildren(next);
}

const traffic = [
  ["Reads/s", f => number(f.PerSecond.Reads), "number"],
  ["Hit ratio", hitRatio, "number"],
  ["Loads/s", f => number(f.PerSecond.Loads), "number"],
  ["Load p99", f => duration(f.LoadTime?.P99), "number"],
];

function showTiles(f) {
  const tile = (label, value, tone = "") => html("div", {}, html("dt", {}, label), html("dd", {class: tone}, value));
  byId("tiles").replaceChildren(
    tile("Reads a second", number(f.PerSecond.Reads)),
    tile("Hit ratio", hitRatio(f)),
    tile("Origin loads a second", number(f.PerSecond.Loads), f.PerSecond.LoadErrors > 0 ? "bad" : ""),
    tile("Running / queued loads", `${number(f.RunningLoads)} / ${number(f.QueuedLoads)}`, f.QueuedLoads > 0 ? "warn" : ""),
    tile("Stale answers", percent(f.PerSecond.StaleAnswers / f.PerSecond.Reads)),
    tile("Pending invalidations", number(f.PendingInvalidations), f.PendingInvalidations > 0 ? "bad" : ""));
}

function showHotKeys(caches) {
  const hot = caches.flatMap(c => c.HotKeys.map(key => ({...key, cache: c.Name})))
    .sort((a, b) => b.PerSecond - a.PerSecond).slice(0, HOT_KEYS);
  table("hot", hot, "No key is hot.", [
    ["Key", k => html("code", {title: k.Key}, k.Key)],
    ["Cache", k => html("span", {class: "muted"}, k.cache)],
    ["", k => bar(k.PerSecond / hot[0].PerSecond, "teal")],
    ["Reads/s", k => number(k.PerSecond), "number"],
  ]);
}

function filterFill({Bloom: b}) {
  if (!b) return html("span", {class: "muted"}, "none");
  if (!b.Ready) return pill("warn", "not ready");
  return [bar(b.Fill, b.Keys > b.Capacity ? "amber" : "violet"), percent(b.Fill), html("small", {}, ` ${number(b.Keys)} of ${number(b.Capacity)} keys`)];
}

function switches(c) {
  const set = Object.entries(c.Overrides).map(([field, value]) => pill("blue", `${field} ${value}`));
  if (c.FleetDegraded || c.Degraded) set.unshift(pill("warn", c.FleetDegraded ? "degraded" : `degraded on ${c.Degraded}`));
  return set.length ? set : html("span", {class: "muted"}, "none");
}

function showTables(caches, instances) {
  table("caches", caches, "No cache is known.", [
    ["Name", c => html("b", {}, c.Name)],
    ["Instances", c => String(c.Instances), "number"],
    ...traffic,
    ["Origin breaker", c => !c.Instances ? "–" : c.OpenBreakers ? pill("bad", `open on ${c.OpenBreakers}`) : pill("good", "closed")],
    ["Filter fill", filterFill],
    ["Overrides", switches],
  ]);
  table("instances", instances, "No instance is reporting.", [
    ["Host", i => [html("b", {}, i.Host), html("small", {}, ` pid ${i.PID} · ${i.ID.slice(0, 6)}`)]],
    ["Up for", i => duration(Math.floor(i.Uptime)), "number"],
    ...traffic,
    ["Log lag", i => duration(i.LogLag), "number"],
    ["Pending", i => number(i.PendingInvalidations), "number"],
    ["Origin breakers", i => i.OpenBreakers.length ? i.OpenBreakers.map(name => pill("bad", name + " open")) : pill("good", "closed")],
    ["Redis", i => i.Silent ? pill("bad", "not reporting") : i.RedisDown.length ? i.RedisDown.map(node => pill("bad", node + " down")) : pill("good", "connected")],
  ]);
}

function showChoices() {
  const select = byId("cache"), names = latest.Caches.map(c => c.Name), chosen = select.value;
  if ([...select.options].slice(1).map(o => o.value).join() === names.join()) return;
  select.replaceChildren(select.options[0], ...names.map(name => new Option(name, name, false, name === chosen)));
}

function show() {
  if (latest) showChoices();
  const chosen = byId("cache").value;
  for (const chart of charts) chart.show(samples.map(({time, figures}) => ({time, figures: figures?.get(chosen)})));
  if (!latest) return;
  const caches = latest.Caches.filter(c => !chosen || c.Name === chosen);
  byId("about").textContent = `${count(latest.Instances.length, "instance")} · ${count(latest.Caches.length, "cache")} · prefix ${latest.Prefix}`;
  byId("empty").textContent = `No instance is reporting under the prefix "${latest.Prefix}". Check the prefix and the Redis address.`;
  byId("empty").hidden = latest.Instances.length > 0;
  byId("warnings").replaceChildren(...latest.Warnings.map(text => html("li", {}, text)));
  byId("warnings").hidden = latest.Warnings.length === 0;
  showTiles(chosen ? caches[0] : latest);
  showHotKeys(caches);
  showTables(caches, latest.Instances.filter(i => !chosen || i.Caches.includes(chosen)));
}

function setState(tone, state, outage) {
  Object.assign(byId("state"), {className: "pill " + tone, textContent: state});
  document.title = outage ? state + " – Seawall" : "Seawall";
  document.body.classList.toggle("stale", Boolean(outage));
  byId("outage").hidden = !outage;
  if (!outage) return;
  const [heading, detail] = byId("outage").children;
  const text = `${outage}. ${latest ? `The figures below are from ${clock(latest.seen)}. ` : ""}Trying again each second.`;
  if (heading.textContent !== state) heading.textContent = state;
  if (detail.textContent !== text) detail.textContent = text;
}

async function poll() {
  let figures = null;
  try {
    const response = await fetch(location.origin + location.pathname + "?data", {signal: AbortSignal.timeout(PATIENCE)});
    if (!response.headers.get("Content-Type")?.startsWith("application/json")) throw new Error(`It answered with status ${response.status} and no data; you may need to log in again`);
    const data = await response.json();
    if (data.Problem) {
      setState("bad", data.Problem, data.Error);
    } else {
      if (!data.Instances) throw new Error(`It answered with status ${response.status}`);
      // The first look has no rates, and would be drawn as a dip that never was.
      const starting = data.Measuring && !samples.at(-1)?.figures && data.PerSecond.Reads === 0;
      const kept = ({PerSecond, LoadTime}) => ({PerSecond, LoadTime});
      if (!starting) figures = new Map([["", kept(data)], ...data.Caches.map(c => [c.Name, kept(c)])]);
      latest = {...data, seen: Date.now()};
      setState(figures ? "good" : "warn", figures ? "Live" : "Measuring");
    }
  } catch (error) {
    setState("bad", "The dashboard's server is unreachable", error.message);
  }
  const time = Date.now();
  samples = [...samples.filter(sample => time - sample.time < LONGEST_WINDOW), {time, figures}];
  setTimeout(poll, POLL);
  show();
}

byId("cache").addEventListener("change", show);
poll();
