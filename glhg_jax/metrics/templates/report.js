const PAGE_SIZE = 10;
const byId = (id) => document.getElementById(id);

byId("score")?.addEventListener("change", ({ target }) => {
  for (const part of document.querySelectorAll("[data-score]")) part.hidden = part.dataset.score !== target.value;
});

function readCases() {
  const { texts, rows } = JSON.parse(byId("data").textContent);
  const read = (places) => places.map((place) => texts[place]);
  return rows.map(([turn, about, lines, answers]) => {
    const [situation, reference, strategy, stage, problem] = read(about);
    const history = read(lines).join("\n");
    const outputs = answers.map(read);
    const words = [situation, history, reference, ...outputs.map(([reply]) => reply)].join("\n").toLowerCase();
    return { turn, situation, reference, strategy, stage, problem, history, outputs, words };
  });
}

function labelled(labels) {
  const known = Object.entries(labels).filter(([, value]) => value);
  return known.map(([name, value]) => `${name}: ${value}`).join(" · ");
}

function card(item) {
  const node = byId("case").content.cloneNode(true);
  const labels = { Turn: item.turn, Strategy: item.strategy, "Problem type": item.problem };
  node.querySelector(".labels").textContent = labelled(labels);
  for (const name of ["situation", "history", "reference"]) {
    const field = node.querySelector(`.${name}`);
    field.textContent = item[name];
    field.hidden = field.previousElementSibling.hidden = !item[name];
  }
  node.querySelectorAll(".reply").forEach((row, system) => {
    const [reply, strategy, problem] = item.outputs[system];
    row.querySelector("span").textContent = reply || "(an empty reply)";
    row.querySelector("small").textContent = labelled({ "Predicted strategy": strategy, "Predicted problem": problem });
  });
  return node;
}

function browse(cases) {
  const search = byId("filters").querySelector("input");
  const menus = [...byId("filters").querySelectorAll("select")];
  for (const menu of menus) {
    const values = [...new Set(cases.map((item) => item[menu.name]))].filter(Boolean);
    values.sort(new Intl.Collator("en", { numeric: true }).compare);
    menu.append(...values.map((value) => new Option(value, value)));
    menu.parentElement.hidden = !values.length;
  }
  let start = 0;

  function show(from) {
    start = from;
    const words = search.value.toLowerCase().split(/\s+/);
    const found = cases.filter(
      (item) =>
        words.every((word) => item.words.includes(word)) &&
        menus.every((menu) => !menu.value || item[menu.name] === menu.value),
    );
    const end = Math.min(start + PAGE_SIZE, found.length);
    byId("cases").replaceChildren(...found.slice(start, end).map(card));
    byId("count").textContent = found.length ? `${start + 1} to ${end} of ${found.length}` : "No sample matches.";
    byId("previous").disabled = start === 0;
    byId("next").disabled = end === found.length;
  }

  byId("filters").addEventListener("input", () => show(0));
  byId("previous").addEventListener("click", () => show(start - PAGE_SIZE));
  byId("next").addEventListener("click", () => show(start + PAGE_SIZE));
  show(0);
}

if (byId("data")) browse(readCases());
