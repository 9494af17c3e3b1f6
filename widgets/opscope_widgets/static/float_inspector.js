// One number: its bits in the selected format, its neighbours, and a table of the other formats.

const percent = (share) => `${(100 * share).toFixed(3)}%`;

/** Unicode's superscripts are too small to read in most fonts. */
const raised = (text) => text.split(/([⁻⁰¹²³⁴-⁹]+)/).map((part, index) => (index % 2 ? h("sup", part.normalize("NFKC")) : part));

/** The bits are one tab stop, and the arrows move among them. */
function bitButtons(view, state, stop) {
  let bit = Object.values(view.fields).join("").length;
  const highest = bit - 1;
  const move = (event, from) => {
    const to = { ArrowLeft: from + 1, ArrowRight: from - 1, Home: highest, End: 0 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    event.target.closest(".os-word").querySelector(`[data-key="bit${to}"]`)?.focus();
  };
  const rove = (event, own) => {
    stop.bit = own;
    for (const one of event.target.closest(".os-word").querySelectorAll("button")) one.tabIndex = one === event.target ? 0 : -1;
  };
  const button = (name, digit, own) =>
    h("button.bit", {
      "data-key": `bit${own}`, "data-digit": digit, "aria-label": `${name} bit ${own}`, "aria-pressed": String(digit === "1"),
      title: `Flip bit ${own}`, tabindex: own === Math.min(stop.bit, highest) ? 0 : -1,
      onclick: () => state.ask("flip", { bit: own }), onkeydown: (event) => move(event, own), onfocus: (event) => rove(event, own),
    }, digit);
  return Object.entries(view.fields).filter(([, digits]) => digits).map(([name, digits]) =>
    h(`.part-of-word.${name}`, { style: `--count: ${digits.length}` }, h("span", name), h(".digits", [...digits].map((digit) => button(name, digit, --bit)))));
}

function product(view) {
  const factors = Object.entries(view.readings).map(([name, [factor, how]], index) => [
    index > 0 && h("span.times", "×"), h(`.factor.${name}`, h("b", raised(factor)), h("small", how)),
  ]);
  return [factors, h(".factor.total", h("b", factors.length > 0 && h("span.times", "= "), view.exact), view.exact && h("small", `stored in ${view.dtype}`))];
}

function numberLine({ points, at, beyond, label }, state) {
  const chosen = points.find((point) => point.chosen);
  const span = (kind, from, to, title) => h(`.${kind}`, { title, style: `left: ${percent(from)}; width: ${percent(to - from)}` });
  const [first, last] = [points[0], points.at(-1)];
  const lost = [[0, first.from], [last.to, 1]].filter(([from, to]) => to - from > 0.01);
  const dot = (point, index) =>
    h("button.point", {
      style: `left: ${percent(point.at)}`, tabindex: -1, "data-kind": point.kind, "aria-current": String(point.chosen),
      "data-low": (index - points.indexOf(chosen ?? first)) % 2 !== 0, title: `${point.text} (${point.kind})`,
      onclick: () => state.ask("type", { text: point.text }),
    }, h("span", point.label));
  const text = beyond ? (at ? `${label} →` : `← ${label}`) : label;
  return [
    lost.map(([from, to]) => fill(span("lost", from, to), "overflow")),
    chosen && span("basin", chosen.from, chosen.to, "Every number in this band is stored as the same value"),
    h(".axis"),
    chosen && span("miss", Math.min(at, chosen.at), Math.max(at, chosen.at)),
    points.map(dot),
    h(".pin", { style: `left: ${percent(at)}; --at: ${at}` }, h("span", text)),
  ];
}

function formatRow(row, view, state) {
  const selected = row.name === view.dtype;
  return h("tr", { "data-selected": selected, onclick: () => state.ask("select", { dtype: row.name }) },
    h("td", h("button.link", { "data-key": row.name, "aria-pressed": String(selected) }, row.name)),
    Object.entries(row.fields).map(([name, digits]) => h(`td.${name}`, h("code", digits))),
    ["stored", "error", "spacing"].map((name) => h("td", h("code", row[name]))),
    h("td", h("span.kind", { "data-kind": row.kind }, row.kind)));
}

function numberBox(state) {
  const onkeydown = (event) => {
    const by = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (by) event.preventDefault(), state.ask("step", { by });
  };
  const input = textBox((text) => state.ask("type", { text }), { "aria-label": "Number", placeholder: "0.1, 1/3, 2^-149, inf", onkeydown });
  // A text that was refused stays, to be mended.
  state.watch("_view answers", () => state.isWaiting() || state.get("_problem") || showValue(input, state.get("_view").text));
  return input;
}

function render({ model, el }) {
  const state = connect(model);
  const stop = { bit: 64 };
  const input = numberBox(state);
  const steppers = [["Previous", -1], ["Next", 1]].map(([name, by]) => h("button", { title: `The ${name.toLowerCase()} value of this format`, onclick: () => state.ask("step", { by }) }, name));
  const select = h("select", { "aria-label": "Format", onchange: () => state.ask("select", { dtype: select.value }) });
  const [landmarks, problem, word, equation] = [h(".landmarks"), h("p.bad", { role: "alert" }), h(".word", { role: "group", "aria-label": "Bits" }), h(".equation")];
  const [line, story, rows] = [h(".numberline", { role: "group", "aria-label": "Neighbours" }), h("p.story", { role: "status" }), h("tbody")];

  state.watch("_view", () => {
    const view = state.get("_view");
    refill(select, view.rows.map((row) => option(row.name))).value = view.dtype;
    steppers.forEach((button, index) => button.setAttribute("aria-disabled", String(!view.can_step[index])));
    refill(landmarks, view.landmarks.map(([name, text]) => h("button", { "data-key": name, "aria-pressed": String(text === view.text), onclick: () => state.ask("type", { text }) }, name)));
    refill(word, bitButtons(view, state, stop));
    fill(equation, product(view));
    refill(line, view.line && numberLine(view.line, state));
    line.classList.toggle("os-crowded", Boolean(view.line?.points.some((point) => point.label.length > 8)));
    fill(story, raised(view.story));
    refill(rows, view.rows.map((row) => formatRow(row, view, state)));
  });
  state.watch("_problem", () => {
    fill(problem, state.get("_problem"));
    input.setAttribute("aria-invalid", String(Boolean(state.get("_problem"))));
  });

  const titles = [h("th", "format"), h("th.sign", "±"), h("th.exponent", "exponent"), h("th.mantissa", "mantissa"), ["stored", "error", "spacing", "kind"].map((name) => h("th", name))];
  el.append(themedRoot("floats", state, [
    h(".entry", h("label.typed", h("span", "Number"), input), h("label", h("span", "Format"), select), steppers, landmarks, problem),
    h(".detail", word, equation, line, story),
    h(".formats", h("table", h("thead", h("tr", titles)), rows)),
  ]));
  return state.close;
}

export default { render };
