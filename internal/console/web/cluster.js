import { element, formatInteger } from "./format.js";
import { note, deniedNote, show, table } from "./panels.js";

const slotCount = 16384;
const size = ranges => ranges.reduce((sum, r) => sum + r.last - r.first + 1, 0);
const formatRanges = ranges => ranges.map(r => r.first === r.last ? r.first : `${r.first}–${r.last}`).join(", ");
const problem = text => element("p", "problem bad", text);

export function showCluster({ clustered, cluster }) {
  const known = cluster?.shards.length > 0;
  document.getElementById("slots").hidden = !clustered;
  for (const id of ["shards", "moves"]) document.getElementById(id).hidden = !known;
  if (!known) {
    show("slots", cluster ? note("This node is in no cluster yet. See redstart cluster create and add-shard.") : deniedNote("CONTROL STATUS"), "");
    return;
  }
  // Hues that are a golden angle apart stay distinct however many shards there are.
  const withShardColor = (node, id) => {
    node.style.setProperty("--shard", `oklch(66% .14 ${45 + 137.5 * cluster.shards.findIndex(s => s.id === id)})`);
    return node;
  };
  const name = id => withShardColor(element("span", "shard", id.slice(0, 8)), id);
  showSlots(cluster, withShardColor);
  showShards(cluster, name);
  showMigrations(cluster, name);
}

function showSlots({ shards, moves, version, mapLeader }, withShardColor) {
  const spans = (ranges, id, style, title) => ranges.map(r => {
    const node = withShardColor(element("span", style), id);
    node.style.left = `${100 * r.first / slotCount}%`;
    node.style.width = `${100 * size([r]) / slotCount}%`;
    node.title = `${formatRanges([r])}: ${title} ${id.slice(0, 8)}`;
    return node;
  });
  const served = size(shards.filter(s => s.state !== "down" && s.state !== "forming").flatMap(s => s.slots));
  show("slots", element("div", "slots",
    ...shards.flatMap(s => spans(s.slots, s.id, s.state === "down" ? "down" : "", "shard")),
    ...moves.flatMap(m => spans(m.slots, m.to, "moving", "migrating to"))),
  `${formatInteger(served)} of ${formatInteger(slotCount)} served  ·  metadata version ${version}, ${mapLeader ? `led by ${mapLeader}` : "with no leader"}`);
}

function showShards({ shards }, name) {
  const member = m => element("span", m.role === "down" ? "bad" : "", m.role === "follower" ? m.address : `${m.address} (${m.role})`);
  const rows = table(shards, {},
    ["Shard", "", s => name(s.id)],
    ["State", "", s => element("span", s.state === "down" ? "bad" : "", s.state + (s.own ? ", this node's" : ""))],
    ["Slots", "number", s => formatInteger(size(s.slots))], ["Ranges", "name", s => formatRanges(s.slots)],
    ["Primary", "", s => s.members.find(m => m.role === "primary")?.address ?? "none"],
    ["Others", "quiet", s => element("span", "members", ...s.members.filter(m => m.role !== "primary").map(member))]);
  show("shards", element("div", "", rows, ...shards.filter(s => s.problem).map(s => problem(`${s.id.slice(0, 8)}: ${s.problem}`))),
    `${formatInteger(shards.length)}, of ${formatInteger(shards.flatMap(s => s.members).length)} nodes`);
}

function showMigrations({ moves, failure }, name) {
  const keys = ({ keys = 0, total = 0 }) =>
    Object.assign(element("progress"), { max: Math.max(total, 1), value: keys, title: `${formatInteger(keys)} of ${formatInteger(total)} keys` });
  const rows = table(moves, { empty: "No slots are migrating." },
    ["From", "", m => name(m.from)], ["To", "", m => name(m.to)], ["Slots", "number", m => formatInteger(size(m.slots))],
    ["Step", "quiet", m => m.step], ["Keys", "name", keys]);
  show("moves", element("div", "", rows, failure ? problem(`A migration was aborted: ${failure}`) : ""),
    moves.length > 0 ? `${formatInteger(size(moves.flatMap(m => m.slots)))} slots` : "");
}
