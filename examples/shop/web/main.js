import { $, action, api } from "./page.js";
import { showAccount } from "./account.js";
import { showCoupons } from "./coupons.js";
import { showRanking } from "./ranking.js";
import { showNearby, showReading } from "./shops.js";

async function showAll() {
  await showAccount();
  await Promise.all([showNearby(), showReading(), showCoupons(), showRanking()]);
}

$("#login").onsubmit = action(async ({ target, submitter }) => {
  await api("POST", submitter.value, Object.fromEntries(new FormData(target)));
  target.reset();
  await showAll();
});

$("#logout").onclick = action(async () => {
  await api("POST", "logout");
  await showAll();
});

showAll();
