// The conversation on the screen.

import { byId, element } from "./dom.js";
import { withLinks } from "./links.js";
import { foldedReasons } from "./reasons.js";

const transcript = byId("transcript");
const exchanges = byId("exchanges");
const MARGIN = 6;

// Only side and colour tell the speakers apart, and a screen reader conveys neither.
const speaker = (name) => element("span", { className: "spoken" }, `${name}:`);
const bubble = (text, role) => element("p", { className: `bubble ${role}`, dir: "auto" }, text);

function pointerBox(text) {
  const box = element("p", { className: "pointer", dir: "auto", tabIndex: -1 }, ...withLinks(text));
  box.setAttribute("role", "note");
  return box;
}

function exchangeItem({ message, content, glhg }) {
  const { pointer, candidates } = glhg;
  const reply = pointer && content.endsWith(pointer) ? content.slice(0, -pointer.length).trimEnd() : content;
  const item = element("li", { className: "exchange" }, speaker("You"), bubble(message, "user"));
  if (reply || !pointer) item.append(speaker("The model"), bubble(reply, "assistant"));
  if (candidates?.length) item.append(foldedReasons(glhg));
  if (pointer) item.append(speaker("Where to get help"), pointerBox(pointer));
  return item;
}

const newest = (selector) => exchanges.lastElementChild?.querySelector(selector);

/** Scrolls to the end, but never past the start of the newest pointer, or failing that of the newest reply. */
export function revealAnswer() {
  transcript.scrollTop = transcript.scrollHeight;
  const answer = newest(".pointer") ?? newest(".assistant");
  if (!answer) return;
  const cutOff = transcript.getBoundingClientRect().top + MARGIN - answer.getBoundingClientRect().top;
  if (cutOff > 0) transcript.scrollTop -= cutOff;
}

/** On a touch screen this puts away the keyboard, which would cover the numbers. */
export function focusPointerOnTouch() {
  if (matchMedia("(pointer: coarse)").matches) newest(".pointer")?.focus({ preventScroll: true });
}

export function announce(text) {
  byId("announcement").textContent = text;
}

export function showExchanges(all) {
  exchanges.replaceChildren(...all.map(exchangeItem));
  announce("");
  revealAnswer();
}

export function addExchange(exchange) {
  exchanges.append(exchangeItem(exchange));
  announce(exchange.content);
  revealAnswer();
}

/** Shows a message above the waiting sign. An empty one takes both away. */
export function showPending(message) {
  byId("pending-message").textContent = message;
  byId("pending").hidden = !message;
  announce(message ? "Waiting for a reply" : "");
  if (message) transcript.scrollTop = transcript.scrollHeight;
}
