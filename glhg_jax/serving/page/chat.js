// The page's state and controls. What was typed is always in a box, in `pending` or in `exchanges`.

import { ask, Failure } from "./api.js";
import { prependText, setText, setUpBox } from "./boxes.js";
import { byId } from "./dom.js";
import { messagesToSend } from "./history.js";
import * as storage from "./storage.js";
import * as transcript from "./transcript.js";

const situationBox = byId("situation");
const messageBox = byId("message");
const keyBox = byId("key");

let exchanges = [];
let pending = null; // While a request is out: { message, controller }.

function saveTyped() {
  storage.saveTyped({ situation: situationBox.value, draft: messageBox.value, unanswered: pending?.message ?? "" });
  byId("unsaved").hidden = storage.allSaved();
}

function setPending(request) {
  pending = request;
  // Unlike `disabled`, this does not throw the focus off the button.
  byId("send").setAttribute("aria-disabled", Boolean(request));
  transcript.showPending(request?.message ?? "");
  saveTyped();
}

function showProblem(text, remedy = "") {
  byId("problem").textContent = text;
  byId("retry").hidden = remedy !== "retry";
  byId("key-form").hidden = remedy !== "key";
  if (remedy === "key") {
    keyBox.focus();
    keyBox.select();
  }
}

function giveBack(message, failure) {
  prependText(messageBox, message);
  setPending(null);
  showProblem(`${failure.message} Your message is back in the box.`, failure.remedy);
  transcript.revealAnswer();
}

function receive(exchange) {
  exchanges.push(exchange);
  storage.saveExchanges(exchanges);
  setPending(null);
  transcript.addExchange(exchange);
  transcript.focusPointerOnTouch();
}

async function send() {
  messageBox.focus();
  if (pending) return;
  const message = messageBox.value.trim();
  showProblem(message ? "" : "Type a message first.");
  if (!message) return;
  const request = { message, controller: new AbortController() };
  setText(messageBox, "");
  setPending(request);
  const messages = messagesToSend(situationBox.value, exchanges, message);
  const outcome = await ask(messages, keyBox.value.trim(), request.controller).catch((failure) => failure);
  if (pending !== request) return; // New has erased the conversation that this belongs to.
  if (outcome instanceof Error) giveBack(message, outcome);
  else receive({ message, ...outcome });
}

function cancel() {
  pending?.controller.abort();
  messageBox.focus();
}

function show(conversation) {
  exchanges = conversation.exchanges;
  setText(situationBox, conversation.situation);
  setText(messageBox, conversation.draft);
  showProblem("");
  transcript.showExchanges(exchanges);
}

function erase() {
  byId("confirm").close();
  cancel();
  show({ situation: "", draft: "", exchanges: [] });
  storage.saveExchanges(exchanges);
  setPending(null);
}

function askBeforeErasing() {
  if (exchanges.length || pending || situationBox.value || messageBox.value) byId("confirm").showModal();
  else erase();
}

function restore() {
  const stored = storage.load();
  show(stored);
  if (stored.unanswered) giveBack(stored.unanswered, new Failure("The page was reloaded before the reply came."));
}

setUpBox(situationBox, { onInput: saveTyped, onEnter: () => messageBox.focus() });
setUpBox(messageBox, { onInput: saveTyped, onEnter: send });
for (const form of document.forms) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send();
  });
}
byId("retry").addEventListener("click", send);
byId("cancel").addEventListener("click", cancel);
byId("new").addEventListener("click", askBeforeErasing);
byId("keep").addEventListener("click", () => byId("confirm").close());
byId("erase").addEventListener("click", erase);
addEventListener("resize", () => {
  // A phone's keyboard would otherwise cover the reply that is being answered.
  if (document.activeElement === messageBox && !pending) transcript.revealAnswer();
});
addEventListener("beforeunload", (event) => {
  if (!storage.allSaved()) event.preventDefault();
});
restore();
