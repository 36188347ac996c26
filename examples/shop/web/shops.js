// The list of shops, and the middle of the page: one shop, or the feed.

import { $, action, api, count, el, latest } from "./page.js";
import { me } from "./account.js";
import { showPosts } from "./posts.js";
import { showRanking } from "./ranking.js";

const inFeed = () => me && location.hash === "#feed";
const shopID = () => location.hash.match(/^#shop-(\d+)$/)?.[1] ?? 1;
const rating = ({ stars, reviews }) =>
  reviews ? `★ ${(stars / reviews).toFixed(1)} · ${count(reviews, "review")}` : "No reviews yet";
const distance = metres => metres < 1000 ? `${metres} m` : `${(metres / 1000).toFixed(1)} km`;

export const showNearby = latest(() => api("GET", "nearby?" + $("#place").value), shops => {
  $("#nearby").replaceChildren(...shops.map(shop =>
    el("a", { href: "#shop-" + shop.id }, shop.name,
      el("span", { className: "quiet" }, `${distance(shop.metres)} · ${rating(shop)}`))));
  markCurrent();
});

function markCurrent() {
  const current = inFeed() ? "#feed" : "#shop-" + shopID();
  for (const link of document.querySelectorAll("#map a")) link.ariaCurrent = link.hash === current ? "page" : null;
}

export const showReading = latest(() => inFeed() ? null : api("GET", "shops/" + shopID()), shop => {
  markCurrent();
  $("#review").hidden = !shop;
  $("#title").textContent = shop ? shop.name : "Your feed";
  $("#rating").textContent = shop ? rating(shop) : "";
  $("#about").textContent = shop ? shop.about : "Reviews by those you follow, newest first.";
  showPosts(shop ? `shops/${shop.id}/posts` : "feed");
});

$("#review").onsubmit = action(async ({ target }) => {
  await api("POST", `shops/${shopID()}/posts`, { stars: Number(target.stars.value), body: target.body.value });
  target.reset();
  await Promise.all([showReading(), showNearby(), showRanking()]);
});

$("#place").onchange = showNearby;
addEventListener("hashchange", () => showReading().then(() => $("#title").scrollIntoView({ block: "nearest" })));
