import { bytes, count, element, nanoseconds, formatDuration, formatInteger } from "./format.js";

// show replaces a panel's content, unless the reader is selecting text in it.
export function show(id, content, subtitle) {
  const body = document.querySelector(`#${id} > div`), selection = getSelection();
  if (!selection.isCollapsed && body.contains(selection.anchorNode)) return;
  body.replaceChildren(content);
  if (subtitle !== undefined) document.querySelector(`#${id} small`).textContent = subtitle;
}

export const note = text => element("p", "note", text);
export const deniedNote = command => note(`This user may not run ${command}.`);

// table takes columns of a title, a class and a function from a row to its text.
// With getWeight, a bar behind each name shows the row's weight.
export function table(rows, { command, empty, getWeight }, ...columns) {
  if (rows === null) return deniedNote(command);
  if (rows.length === 0) return note(empty);
  const maxWeight = getWeight && Math.max(...rows.map(getWeight));
  const line = row => {
    const node = element("tr", "", ...columns.map(([, style, text]) => element("td", style, text(row))));
    if (getWeight) node.style.setProperty("--share", `${100 * getWeight(row) / maxWeight}%`);
    return node;
  };
  return element("table", "", element("tr", "", ...columns.map(([title, style]) => element("th", style, title))), ...rows.map(line));
}

// propertyTable takes rows of a title, a value and whether it is an error.
function propertyTable(rows) {
  return element("table", "", ...rows.filter(Boolean).map(([title, value, bad]) =>
    element("tr", "", element("td", "quiet", title), element("td", bad ? "number bad" : "number", value))));
}

const parts = (text, separator) => Object.fromEntries(text.split(separator).map(part => part.split(/=(.*)/s)));

export function showLists({ hot, big, prefixes, slow, clients, info }) {
  const key = ["Key", "name", k => k.Name], db = ["DB", "number quiet", k => k.DB];
  const size = ["Size", "number", k => bytes(k.Bytes)], getWeight = k => k.Bytes;
  show("hot", table(hot, { command: "TOPKEYS HOT", empty: "No hot keys.", getWeight: k => k.PerSecond },
    key, db, ["Calls/s", "number", k => count(k.PerSecond)]));
  show("big", table(big, { command: "TOPKEYS BIG", empty: "No keys found.", getWeight }, key, db, ["Type", "quiet", k => k.Type], size));
  show("prefixes", table(prefixes && (prefixes.Prefixes ?? []), { command: "TOPKEYS PREFIXES", empty: "No keys found.", getWeight },
    ["Prefix", "name", p => p.Name || "(no prefix)"], ["Keys", "number quiet", p => formatInteger(p.Keys)], size),
  !prefixes ? "" : prefixes.Complete ? `counted ${formatDuration(prefixes.Age / 1e9)} ago` : "still counting");
  show("slow", table(slow, { command: "SLOWLOG GET", empty: "No command has been slow." },
    ["When", "quiet", e => new Date(e.Time).toLocaleString("sv")], ["Took", "number", e => nanoseconds(e.Duration)],
    ["Command", "name", e => e.Args.join(" ")], ["Client", "quiet", e => e.Client || e.Addr]));
  show("clients", table(clients && clients.map(row => parts(row, " ")), { command: "CLIENT LIST", empty: "No client is connected." },
    ["Client", "name", c => `${c.addr} ${c.name}`], ["User", "quiet", c => c.user], ["Last command", "", c => c.cmd === "NULL" ? "" : c.cmd],
    ["Idle", "number quiet", c => formatDuration(c.idle)], ["Commands", "number", c => count(c["tot-cmds"])], ["Buffers", "number", c => bytes(c["tot-mem"])]),
  info ? `${formatInteger(info.clients.connected_clients)} connected, ${formatInteger(info.clients.blocked_clients)} blocked` : "");
}

export function showProperties({ info }) {
  for (const [id, rows] of Object.entries({ data, persistence, replication })) {
    show(id, info ? propertyTable(rows(info)) : deniedNote("INFO"));
  }
}

function data({ keyspace, memory, stats }) {
  const total = field => formatInteger(Object.values(keyspace).reduce((sum, db) => sum + Number(parts(db, ",")[field]), 0));
  return [
    ["Keys", `${total("keys")}, of which ${total("expires")} expire`],
    ["Memory limit", memory.maxmemory === "0" ? "none" : `${bytes(memory.maxmemory)}, ${memory.maxmemory_policy}`],
    ["Expired and evicted", `${formatInteger(stats.expired_keys)} and ${formatInteger(stats.evicted_keys)}`],
    ["Error replies", formatInteger(stats.total_error_replies)],
  ];
}

function persistence({ persistence: p, server }) {
  if (p.loading === "1") return [["Loading", `${p.loading_loaded_perc ?? 0}%`]];
  const failed = field => p[field] === "err", on = p.aof_enabled === "1";
  const compaction = failed("aof_last_bgrewrite_status"), snapshot = failed("rdb_last_bgsave_status");
  const saved = p.rdb_saves === "0" ? "none since the start" : `${formatDuration(server.server_time_usec / 1e6 - p.rdb_last_save_time)} ago`;
  return [
    failed("aof_last_write_status") ? ["Journal", "failed: writes are refused", true] :
      ["Journal", on ? `on, ${bytes(p.aof_current_size ?? 0)} with its snapshot` : "off"],
    p.journal_last_index && ["Entries not yet synced", formatInteger(Math.max(p.journal_last_index - p.journal_synced_index, 0))],
    on && compaction && ["Last compaction", "failed", true],
    (p.rdb_bgsave_in_progress === "1" || p.aof_rewrite_in_progress === "1") &&
      ["Snapshot in progress", `${formatInteger(p.current_save_keys_processed)} of ${formatInteger(p.current_save_keys_total)} keys`],
    ["Last snapshot", snapshot ? "failed" : saved, snapshot],
    ["Changes since", formatInteger(p.rdb_changes_since_last_save)],
  ];
}

function replication({ replication: r }) {
  const fields = pattern => Object.entries(r).filter(([name]) => pattern.test(name));
  const following = r.role === "slave", down = r.master_link_status !== "up";
  const distance = r.group_name ? n => `${formatInteger(n)} entries` : bytes; // what offsets count
  return [
    ["Role", following ? "replica" : "primary"],
    following && ["Primary", `${r.master_host}:${r.master_port}`],
    following && ["Link", r.master_sync_in_progress === "1" ? "copying the data" :
      down ? "down" : `up, last I/O ${formatDuration(r.master_last_io_seconds_ago ?? 0)} ago`, down],
    ["Offset", formatInteger(r.slave_repl_offset ?? r.master_repl_offset)],
    ["Replicas", r.connected_slaves],
    ...fields(/^slave\d+$/).map(([, value]) => parts(value, ",")).map(s => [`${s.ip}:${s.port}`,
      s.state === "online" ? `${distance(Math.max(r.master_repl_offset - s.offset, 0))} behind, lag ${formatDuration(s.lag)}` : s.state]),
    ...fields(/^group_/).map(([name, value]) => ["G" + name.slice(1).replaceAll("_", " "), value]),
  ];
}
