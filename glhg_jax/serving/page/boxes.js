// Text boxes that grow with their text.

const COMPOSING = 229; // Safari ends a composition before its last keydown, which only this key code gives away.

function fit(box) {
  box.style.height = "auto";
  if (box.value) box.style.height = `${box.scrollHeight + box.offsetHeight - box.clientHeight}px`;
}

export function setText(box, text) {
  box.value = text;
  fit(box);
}

/** Puts `text` on a line above whatever the box holds, and leaves the caret where the person was typing. */
export function prependText(box, text) {
  const added = box.value ? `${text}\n` : text;
  const { selectionStart, selectionEnd } = box;
  setText(box, added + box.value);
  box.setSelectionRange(selectionStart + added.length, selectionEnd + added.length);
}

export function setUpBox(box, { onInput, onEnter }) {
  addEventListener("resize", () => fit(box));
  box.addEventListener("input", () => {
    fit(box);
    onInput();
  });
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === COMPOSING) return;
    event.preventDefault();
    onEnter();
  });
}
