import { $, action, api, count, el } from "./page.js";
import { showRanking } from "./ranking.js";

export let me = null; // null for a guest

export async function showAccount() {
  me = await api("GET", "me");
  document.body.className = me ? "of-member" : "of-guest";
  $("#me").textContent = me?.name ?? "";
  if (!me) return;
  const today = me.week.at(-1);
  $("#streak").textContent = count(me.streak, "day") + " in a row";
  $("#week").replaceChildren(...me.week.map(on => el("i", { className: on ? "on" : "" })));
  Object.assign($("#checkin"), { disabled: today, textContent: today ? "Done today" : "Check in" });
}

$("#checkin").onclick = action(async () => {
  await api("POST", "checkin");
  await Promise.all([showAccount(), showRanking()]);
});
