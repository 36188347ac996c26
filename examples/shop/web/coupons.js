import { $, action, api, el, latest } from "./page.js";

let recheck;
export const showCoupons = latest(() => api("GET", "coupons"), offers => {
  $("#coupons").replaceChildren(...offers.map(coupon));
  clearTimeout(recheck);
  if (offers.some(({ order }) => order && !order.stored)) recheck = setTimeout(showCoupons, 1000);
});

function coupon({ id, title, left, total, order }) {
  const [method, path] = order ? ["DELETE", `coupons/${id}/orders/${order.id}`] : ["POST", `coupons/${id}/orders`];
  const onclick = action(() => api(method, path).finally(showCoupons));
  const yours = order ? (order.stored ? "Yours" : "Reserved") : "";
  return el("div", { className: "coupon" },
    el("b", {}, title),
    el("progress", { max: total, value: left, ariaLabel: "Coupons left" }),
    el("div", { className: "row spread" },
      el("span", { className: "quiet" }, `${left} of ${total} left `, el("strong", {}, yours)),
      order ? el("button", { onclick }, "Give back")
        : el("button", { onclick, className: "primary", disabled: !left }, left ? "Get one" : "Sold out")));
}
