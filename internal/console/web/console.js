import { Chart } from "./chart.js";
import { showCluster } from "./cluster.js";
import { bytes, count, nanoseconds, percent, formatDuration } from "./format.js";
import { deniedNote, showProperties, showLists } from "./panels.js";

const period = 1000, requestTimeout = 10000; // milliseconds
const byID = id => document.getElementById(id);
const charts = {
  throughput: new Chart(byID("throughput"), { names: ["commands/s"], format: count }),
  latency: new Chart(byID("latency"), { names: ["p99", "p50"], format: nanoseconds }),
  memory: new Chart(byID("memory"), { names: ["used", "resident"], format: bytes, base: 2 }),
  hits: new Chart(byID("hits"), { names: ["of lookups"], format: percent, ceiling: 100 }),
};
let previous = null, paused = false;

// percentile is that of the commands that ran between two histograms.
function percentile(before, after, share) {
  const old = new Map(before), added = after.map(([bound, n]) => [bound, n - (old.get(bound) ?? 0)]);
  let rank = share * added.reduce((sum, [, n]) => sum + n, 0);
  return rank > 0 ? added.find(([, n]) => (rank -= n) <= 0)[0] : NaN;
}

function showCharts(state) {
  const { info, latency } = state;
  if (!info) {
    for (const chart of Object.values(charts)) chart.legend.replaceChildren(deniedNote("INFO"));
    return;
  }
  const time = info.server.server_time_usec / 1e6, before = previous?.info;
  const added = field => before ? info.stats[field] - before.stats[field] : NaN;
  charts.memory.add(time, Number(info.memory.used_memory), Number(info.memory.used_memory_rss));
  // After a restart or CONFIG RESETSTAT there is nothing to subtract from.
  if (before?.server.run_id !== info.server.run_id || added("total_commands_processed") < 0) {
    charts.throughput.add(time, Number(info.stats.instantaneous_ops_per_sec));
    charts.latency.add(time, NaN, NaN);
    charts.hits.add(time, NaN);
    return;
  }
  charts.throughput.add(time, added("total_commands_processed") / (time - before.server.server_time_usec / 1e6));
  charts.latency.add(time, percentile(previous.latency, latency, 0.99), percentile(previous.latency, latency, 0.5));
  charts.hits.add(time, 100 * added("keyspace_hits") / (added("keyspace_hits") + added("keyspace_misses")));
}

function showStatus(text, bad) {
  if (byID("status").textContent !== text) byID("status").textContent = text;
  byID("status").classList.toggle("bad", bad);
}

function showState(state) {
  const server = state.info?.server;
  showStatus(state.notReady ? `Not ready: ${state.notReady}` : "Ready", Boolean(state.notReady));
  byID("about").textContent = [location.host, server && `up ${formatDuration(server.uptime_in_seconds)}`,
    server && `version ${server.redstart_version}`, `user ${state.user}`].filter(Boolean).join("  ·  ");
  showCharts(state);
  showCluster(state);
  showLists(state);
  showProperties(state);
}

async function fetchState() {
  // A relative address would carry any password in the page's own, which fetch refuses.
  const address = new URL("state.json", location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(requestTimeout) }).catch(() => {
    throw new Error("The server does not answer");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function refresh() {
  if (!paused && !document.hidden) {
    let state = null;
    try {
      showState(state = await fetchState());
    } catch (error) {
      showStatus(error.message, true);
    }
    document.querySelector("main").classList.toggle("stale", state === null);
    previous = state;
  }
  setTimeout(refresh, period);
}

byID("pause").onclick = () => {
  paused = !paused;
  byID("pause").textContent = paused ? "Resume" : "Pause";
};
refresh();
