import { $, api, el, latest } from "./page.js";

export const showRanking = latest(() => api("GET", "ranking"), ranking =>
  $("#ranking").replaceChildren(...ranking.map(({ rank, name, points }) =>
    el("li", {}, el("span", { className: "quiet" }, rank), el("span", {}, name), el("b", {}, points)))));
