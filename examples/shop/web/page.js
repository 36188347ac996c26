// What every part of the page uses: elements, the API, and errors.

export const $ = selector => document.querySelector(selector);

// Makes an element. A string among the children becomes text, never markup.
export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export async function api(method, path, body) {
  const response = await fetch("/api/" + path, { method, body: body && JSON.stringify(body) });
  if (response.ok) return response.json();
  const failure = await response.json().catch(() => ({ error: `The shop answered ${response.status}.` }));
  throw new Error(failure.error);
}

// Makes a handler that ignores a second click while the first is in progress.
export function action(run) {
  let busy = false;
  return async event => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    await run(event).finally(() => { busy = false; });
  };
}

// Makes a loader that drops an answer if a later request has overtaken it.
export function latest(load, show) {
  let latestID = 0;
  return async () => {
    const requestID = ++latestID;
    const answer = await load();
    if (requestID === latestID) show(answer);
  };
}

export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;

let noticeTimer;
addEventListener("unhandledrejection", event => {
  event.preventDefault();
  $("#notice").textContent = event.reason.message;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => $("#notice").replaceChildren(), 5000);
});
