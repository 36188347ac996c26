import { $, action, api, count, el } from "./page.js";
import { me, showAccount } from "./account.js";

// Adds a page to a list, and the next when the end of this one scrolls into view.
async function scroll(list, path, render, cursor = "") {
  const { items, next } = await api("GET", `${path}?cursor=${cursor}`);
  list.append(...items.map(render));
  if (!next) return;
  const end = list.appendChild(el("p", { className: "quiet" }, "Loading…"));
  new IntersectionObserver((entries, observer) => {
    if (!entries.some(entry => entry.isIntersecting)) return;
    observer.disconnect();
    scroll(list, path, render, next).then(() => end.remove());
  }).observe(end);
}

export async function showPosts(path) {
  const list = el("div", {}); // a new one, so that a late page of the last goes nowhere
  $("#posts").replaceChildren(list);
  await scroll(list, path, p => post(p, path === "feed"));
  if (!list.firstChild) list.append(el("article", { className: "quiet" }, "Nothing here yet."));
}

function post(p, withShop) {
  const when = new Date(p.at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const thread = el("div", { className: "thread", hidden: true });
  return el("article", {},
    el("div", { className: "row" },
      el("b", {}, p.author),
      withShop ? el("a", { href: "#shop-" + p.shop }, p.shopName) : "",
      el("span", { className: "stars", role: "img", ariaLabel: count(p.stars, "star") }, "★".repeat(p.stars).padEnd(5, "☆")),
      el("time", { className: "quiet", dateTime: p.at }, when)),
    el("p", {}, p.body),
    el("div", { className: "row" }, likeButton(p), commentsButton(p, thread), p.author === me?.name ? "" : followButton(p.author)),
    thread);
}

function likeButton(p) {
  const button = el("button", { className: "like" });
  const show = () => Object.assign(button, { textContent: count(p.likes, "like"), ariaPressed: p.liked });
  button.onclick = action(async () => {
    await api(p.liked ? "DELETE" : "PUT", `posts/${p.id}/like`);
    p.liked = !p.liked;
    p.likes += p.liked ? 1 : -1;
    show();
  });
  return show();
}

function followButton(author) {
  const follows = name => Boolean(me?.following.includes(name));
  const show = b => Object.assign(b, { textContent: follows(b.value) ? "Following" : "Follow", ariaPressed: follows(b.value) });
  const onclick = action(async () => {
    await api(follows(author) ? "DELETE" : "PUT", "following/" + author);
    await showAccount();
    document.querySelectorAll(".follow").forEach(show);
  });
  return show(el("button", { className: "follow", value: author, onclick }));
}

function commentsButton(p, thread) {
  const path = `posts/${p.id}/comments`;
  const comment = ({ author, body }) => el("p", {}, el("b", {}, author), " ", body);
  const list = el("div", {});
  const input = el("input", { placeholder: "Add a comment", ariaLabel: "Your comment", maxLength: 1000, required: true });
  const button = el("button", { className: "comments", ariaExpanded: false }, count(p.comments, "comment"));
  const onsubmit = action(async () => {
    list.prepend(comment(await api("POST", path, { body: input.value })));
    input.value = "";
    button.textContent = count(++p.comments, "comment");
  });
  button.onclick = action(async () => {
    if (!thread.firstChild) {
      await scroll(list, path, comment);
      thread.append(el("form", { className: "row", onsubmit }, input, el("button", {}, "Send")), list);
    }
    thread.hidden = !thread.hidden;
    button.ariaExpanded = !thread.hidden;
  });
  return button;
}
