// What the model made of a message, in words for someone who has not read the paper.

import { element } from "./dom.js";

const TURN_END = "\n";

const heading = (text) => element("h2", {}, text);
const note = (text) => element("p", { className: "note" }, text);

function guesses({ intention, problem_type, strategy }) {
  const rows = [
    ["What you want", intention],
    ["Kind of problem", problem_type],
    ["How to respond", strategy],
  ].filter(([, guess]) => guess);
  if (!rows.length) return [];
  const items = rows.flatMap(([name, guess]) => [element("dt", {}, name), element("dd", {}, guess)]);
  return [heading("What the model guessed"), element("dl", {}, ...items)];
}

/** One entry for each distinct text: the chosen one, then the others from the best score down. */
function merged(candidates, chosen) {
  const entries = new Map();
  const ranked = [...candidates].sort((a, b) => b.score - a.score);
  for (const { text, link } of ranked) {
    if (!entries.has(text)) entries.set(text, { text, link, draws: 0, isChosen: text === candidates[chosen]?.text });
    entries.get(text).draws += 1;
  }
  return [...entries.values()].sort((a, b) => b.isChosen - a.isChosen);
}

function candidateItem({ text, link, draws, isChosen }) {
  const remarks = [
    isChosen && "Chosen",
    draws > 1 && `Drawn ${draws} times`,
    link && `Saw “${link.cause}” as leading to “${link.effect}”`,
  ].filter(Boolean);
  const item = element("li", { className: isChosen ? "chosen" : "" }, element("span", {}, text));
  if (remarks.length) item.append(element("small", {}, remarks.join(" · ")));
  return item;
}

function candidateList({ candidates, chosen }) {
  const entries = merged(candidates, chosen);
  const summary =
    entries.length > 1
      ? "The model drew several possible replies, and a scoring rule chose one. These are the best, in order."
      : "There was only one to choose from.";
  const list = element("ol", { className: "candidates" }, ...entries.map(candidateItem));
  return [heading("Replies it considered"), note(summary), list];
}

function shaded(words, field) {
  const most = Math.max(1e-9, ...words.filter((word) => word.text !== TURN_END).map((word) => word[field]));
  const parts = words.flatMap((word) => {
    if (word.text === TURN_END) return [element("br", {})];
    const span = element("span", { title: `${(100 * word[field]).toFixed(1)}% of the attention` }, word.text);
    span.style.setProperty("--share", word[field] / most);
    return [span, " "];
  });
  return element("p", { className: `words ${field}` }, ...parts);
}

function attentionMaps({ attention }) {
  if (!attention?.length) return [];
  return [
    heading("Where it looked"),
    note(
      "One part of the model, its graph, weighs the words of the conversation. Stronger colour means more weight. " +
        "This shows where the graph looked, and is not an explanation of the reply.",
    ),
    element("h3", {}, "With your situation in mind"),
    shaded(attention, "global_attention"),
    element("h3", {}, "With what you want in mind"),
    shaded(attention, "local_attention"),
  ];
}

/** Filled when first opened, since a long conversation would otherwise hold thousands of unseen elements. */
export function foldedReasons(glhg) {
  const details = element("details", { className: "reasons" }, element("summary", {}, "About this reply"));
  const sections = [guesses, candidateList, attentionMaps];
  const fill = () => details.append(element("div", {}, ...sections.flatMap((section) => section(glhg))));
  details.addEventListener("toggle", fill, { once: true });
  details.addEventListener("toggle", () => details.open && details.scrollIntoView({ block: "nearest" }));
  return details;
}
