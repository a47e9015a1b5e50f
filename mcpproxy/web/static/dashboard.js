// The server draws every screen. This script sends forms, and keeps the screen up to date without losing one's place.
"use strict";

const PULSE_MS = 500;
const TYPING_MS = 150;
const TOAST_MS = 6000;
const OFFLINE = "The dashboard has stopped. Run mcpproxy ui again, and open its new link.";
const byId = (id) => document.getElementById(id);

// Make `old` look like `fresh`. Focus, typed text, open details and anything marked data-keep stay as they are.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  // A form is never reused for another action, so a focused button keeps its meaning.
  const kind = (node) => [node.nodeName, node.getAttribute?.("id"), node.getAttribute?.("action")?.split("?")[0]].join();
  const spare = [...old.childNodes];
  const pairs = [...fresh.childNodes].map((child) => {
    const at = spare.findIndex((other) => kind(other) === kind(child));
    return [at < 0 ? null : spare.splice(at, 1)[0], child];
  });
  spare.forEach((node) => node.remove());
  pairs.forEach(([match, child], index) => {
    if (match) morph(match, child);
    const node = match ?? child;
    if (old.childNodes[index] !== node) old.insertBefore(node, old.childNodes[index] ?? null);
  });
}

let drawings = 0;
async function redraw() {
  const mine = ++drawings;
  const text = await (await fetch(location.href)).text();
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if (mine !== drawings || !fresh.getElementById("main")) return;
  const focused = document.activeElement;
  for (const id of ["screens", "main"]) morph(byId(id), fresh.getElementById(id));
  document.title = fresh.title;
  if (!focused.isConnected) byId("main").focus({ preventScroll: true });
}

async function watch() {
  try {
    const pulse = await (await fetch(document.body.dataset.pulse)).json();
    const { watches, stamp } = byId("main").dataset;
    if (pulse[watches] !== stamp) await redraw();
    byId("offline").textContent = "";
  } catch {
    byId("offline").textContent = OFFLINE;
  }
  setTimeout(watch, PULSE_MS);
}

function toast(text, bad = false) {
  const note = byId("toast").content.firstElementChild.cloneNode(true);
  note.classList.toggle("bad", bad);
  note.querySelector("p").textContent = text;
  note.querySelector("button").onclick = () => note.remove();
  byId("toasts").replaceChildren(note);
  if (!bad) setTimeout(() => note.remove(), TOAST_MS + 40 * text.length);
}

function confirmed(button) {
  const dialog = byId("confirm");
  dialog.querySelector("p").textContent = button.dataset.confirm;
  dialog.querySelector("[value=yes]").textContent = button.textContent;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

async function post(address, body) {
  try {
    const reply = await fetch(address, { method: "POST", body });
    const isJson = reply.headers.get("content-type") === "application/json";
    return isJson ? await reply.json() : { error: await reply.text() };
  } catch {
    return { error: OFFLINE };
  }
}

async function act(form, button) {
  // Read before the question, so that the answer is about what was on the screen when it was asked.
  const address = form.getAttribute("action");
  const body = new URLSearchParams(new FormData(form, button));
  if (form.hasAttribute("aria-busy") || (button.dataset.confirm && !(await confirmed(button)))) return;
  const problem = form.querySelector("[data-problem]");
  const panel = byId(form.dataset.panel);
  problem?.replaceChildren();
  if (panel && !panel.contains(form)) panel.replaceChildren();
  for (const busy of [form, button]) busy.setAttribute("aria-busy", "true");
  const outcome = await post(address, body);
  for (const busy of [form, button]) busy.removeAttribute("aria-busy");
  if (outcome.error && problem) {
    problem.textContent = outcome.error;
    problem.scrollIntoView({ block: "nearest" });
  } else if (outcome.error) {
    toast(outcome.error, true);
  } else if (outcome.go) {
    sessionStorage.setItem("message", outcome.message);
    return location.assign(outcome.go);
  } else {
    if (form.hasAttribute("data-reset")) form.reset();
    if (outcome.message) toast(outcome.message);
    if (outcome.panel && panel) {
      panel.innerHTML = outcome.panel;
      panel.scrollIntoView({ block: "nearest" });
      panel.querySelector("a[data-open]")?.click();
    }
  }
  await redraw().catch(() => {});
}

let typing;
function filter(form) {
  clearTimeout(typing);
  const given = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", `${location.pathname}?${new URLSearchParams(given)}`);
  redraw().catch(() => {});
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.hasAttribute("data-filter")) filter(form);
  else if (form.getAttribute("method") === "post") act(form, event.submitter ?? form.querySelector("button"));
  else return;
  event.preventDefault();
});

document.addEventListener("input", ({ target }) => {
  if (target.id === "theme") {
    document.documentElement.dataset.theme = target.value;
    document.cookie = `mcpproxy-theme=${target.value}; path=/; max-age=31536000; samesite=strict`;
  } else if (target.form?.hasAttribute("data-filter")) {
    clearTimeout(typing);
    typing = setTimeout(filter, target.type === "search" ? TYPING_MS : 0, target.form);
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (search && event.key === "k" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});

if (sessionStorage.getItem("message")) toast(sessionStorage.getItem("message"));
sessionStorage.removeItem("message");
setTimeout(watch, PULSE_MS);
