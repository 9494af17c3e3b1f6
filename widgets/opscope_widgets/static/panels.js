// The tabs beside the heatmap.

const causeName = (cause) => cause.replaceAll("_", " ");
/** Findings put the author's names between backticks. */
const withNames = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", part) : part));

function whyPanel(state, { findings, cure, notes, byFit, headroom, cancels, op, route }) {
  const cards = findings.map((finding, i) => {
    const marked = state.get("finding") === i;
    const mark = { "aria-pressed": String(marked), "data-key": `finding${i}`, onclick: () => state.set({ finding: marked ? null : i }) };
    return h(
      "section.finding",
      h("header", h("h4", causeName(finding.cause)), h("button", mark, "Mark its cells")),
      h("p", finding.place && h("b", `${finding.place} `), withNames(finding.summary)),
      h("p.muted", finding.evidence),
      h("p", withNames(finding.remedy)),
    );
  });
  const where = cure && cure.device !== fullDeviceName(state.get("device")) ? ` on ${cure.device}` : "";
  return [
    cards,
    byFit && h("p.muted", "No single cell is over its tolerance, so the map of errors is blue. ", h("button.link", { onclick: () => state.set({ view: "signed" }) }, "Show the signed error")),
    cure && h("button.primary", { onclick: () => state.set(cure) }, `Run by ${cure.route}${where}, which passes`),
    !findings.length && h("section", h("h4", notes.length ? "It passes, with a note" : "Nothing to explain"), h("p", `The worst cell uses ${headroom}% of its tolerance. Click any cell to see its bits.`)),
    cancels && h("p.muted", "Many ULP can be right: where terms cancel, the result is small beside their rounding errors. The condition number view shows where."),
    notes.map((note) => h("p.note", note)),
    op && h("section.about", h("p", h("b", op.name), ` ${op.formula}`), h("p.muted", op.summary)),
    route && h("section", h("p", h("b", route.name), ` ${route.summary}`), h("p.muted", route.device)),
  ];
}

/** The output's bits over the correctly rounded reference's, with the differing ones marked. */
function bitsTable({ output, reference }) {
  const digits = (bits, other) => h("code", [...bits].map((bit, i) => (bit === other[i] ? bit : h("mark", bit))));
  return h(
    ".bits",
    h(".bitfield.names", h("span", "\u00a0"), h("span", "out"), h("span", { title: "The reference, rounded to the output's dtype" }, "ref")),
    output.map(([name, bits], i) => h(".bitfield", h("span", name === "sign" ? "±" : name), digits(bits, reference[i][1]), digits(reference[i][1], bits))),
  );
}

/** For each input, the part that the cell should follow beside the part that it does, with the differences marked. */
function followsTable({ rows, done }) {
  if (!rows?.length) return null;
  const part = (own, other, differs) => {
    const marked = (text, odd) => (differs && odd ? h("mark", text) : text);
    const indices = own?.map((index, axis) => [axis > 0 && ", ", marked(index, index !== other?.[axis] && ![index, other?.[axis]].includes("?"))]);
    return h("td", h("code", own ? ["[", indices, "]"] : marked("nothing", true)));
  };
  const row = ({ name, should, does, differs }) =>
    h(differs ? "tr.differs" : "tr", h("td", name, differs && " ≠"), part(should, does, differs), part(does, should, differs));
  const untested = rows.some(({ should, does }) => [should, does].flat().includes("?"));
  const agrees = done && !untested && !rows.some(({ differs }) => differs);
  return h(
    "section.follows",
    h("table", h("tr", h("th", "Input"), h("th", "Should follow"), h("th", "Does follow")), rows.map(row)),
    agrees && h("p.muted", "No difference shows above rounding."),
    untested && h("p.muted", "? is untested: the reruns ran out, or the input could not be changed."),
  );
}

function cellPanel(state, { empty, isPinned, position, fails, cause, rows, bits, split, feeds, growth }) {
  if (empty) return h("p.muted", "The output has no cells.");
  const part = ({ label, text, share }) => h(".part", h("span", label), h(".meter", h("i", { style: `width:${share * 100}%` })), h("code", text));
  return [
    h("header", h("h4", position ? `Cell ${position}` : "The value", isPinned && " of the pinned result"), h(fails ? "span.bad" : "span.good", fails ? "over tolerance" : "within tolerance")),
    cause && h("p.note", `With other cells, its error fits a bug: ${causeName(cause)}.`),
    h(".facts", rows.map(([name, value]) => [h("span.muted", name), h("code", value)])),
    followsTable(state.get("_follows")),
    bitsTable(bits),
    split && h("section", h("h5", "Where the error comes from"), split.map(part)),
    feeds?.length > 0 && h("section", h("h5", "Inputs that fed it"), feeds.map((feed) => h("p.feed", h("b", feed.label), " ", h("code", feed.values.join(", ")), " ", h("span.muted", feed.more)))),
    growth && pointChart(growth),
  ];
}

function errorsPanel(_, contents) {
  return [histogram(contents.histogram), contents.scatter && pointChart(contents.scatter)];
}

function tolerancePanel(state, { current, derivation, power, worstCase, presets }) {
  const stated = () => (isObject(state.get("tolerance")) ? state.get("tolerance") : {});
  const box = (part) => {
    const commit = (text) => state.set({ tolerance: { ...stated(), [part]: text } });
    return field(part, part, textBox(commit, { value: stated()[part] || "", placeholder: "0" }));
  };
  const row = ({ name, rule, passed, outcome, power }) =>
    h(
      "tr",
      { title: rule },
      h("td", h("button.link", { "data-key": `preset${name}`, onclick: () => state.set({ tolerance: name }) }, name ?? "default")),
      h(passed ? "td.good" : "td.bad", outcome),
      h("td", power),
    );
  return [
    h("section", h("h5", "Your own: abs + rel × |expected| + ulp × spacing"), h(".row", ["abs", "rel", "ulp"].map(box))),
    h("table", h("tr", h("th", "Preset"), h("th", "This result"), h("th", "Power")), presets.map(row)),
    // These change their height, so they stand below what is clicked.
    h("p", `Judged by ${current}. `, h("span.muted", derivation)),
    h("p", h("b", `Power: ${power}. `), h("span.muted", "That is the smallest error of scale, in every cell alike, that takes a cell over it here.", worstCase && ` The worst-case bound of the sum would give ${worstCase}.`)),
  ];
}

function routesPanel(state) {
  const routes = [...state.get("_routes")].sort((a, b) => b.eligible - a.eligible);
  return routes.map(({ route, eligible, reason, chosen, pitfall }) =>
    h(
      eligible ? "p.route" : "p.route.muted",
      { "data-key": route },
      eligible ? h("button.link", { "data-key": route, onclick: () => state.set({ route }) }, route) : h("b", route),
      chosen && h("span.tag", "auto"),
      pitfall && h("span.tag.bad", "pitfall"),
      ` ${reason}`,
    ),
  );
}

function codePanel(state) {
  const copy = async ({ target }) => {
    if (await copied(state.get("_code"))) return fill(target, "Copied");
    getSelection().selectAllChildren(target.nextSibling);
    fill(target, "Selected: press Ctrl+C");
  };
  return [h("button.primary", { onclick: copy }, "Copy as Python"), h("pre", state.get("_code"))];
}

const PANELS = {
  graph: ["Graph", () => null],
  why: ["Why", whyPanel],
  cell: ["Cell", cellPanel],
  errors: ["Errors", errorsPanel],
  tolerance: ["Tolerance", tolerancePanel],
  routes: ["Routes", routesPanel],
  speed: ["Speed", () => null],
  source: ["Source", () => null],
  code: ["Code", codePanel],
};

function panels(state, graph) {
  const absent = state.get("_options").comparesArrays ? ["routes", "speed", "source"] : state.get("_speed_leads") ? ["speed"] : [];
  const names = Object.keys(PANELS).filter((name) => !absent.includes(name));
  const tabs = names.map((name) => h("button", { role: "tab", onclick: () => state.set({ tab: name }) }, PANELS[name][0]));
  const onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!move) return;
    const shown = tabs.filter((button) => !button.hidden);
    const next = shown.at((shown.indexOf(tabs[names.indexOf(state.get("tab"))]) + move) % shown.length);
    next.focus();
    next.click();
  };
  state.watch("_options", () => (tabs[names.indexOf("graph")].hidden = !state.get("_options").isExpression));
  const body = h(".panel", { role: "tabpanel", tabindex: 0 });
  const source = new SourcePanel(state).node;
  const speed = names.includes("speed") && speedPanel(state);
  state.watch("tab _panel _follows _routes _code finding tolerance", () => {
    const [tab, contents] = [state.get("tab"), state.get("_panel")];
    tabs.forEach((button, i) => {
      button.setAttribute("aria-selected", String(names[i] === tab));
      button.tabIndex = names[i] === tab ? 0 : -1;
    });
    [body.hidden, source.hidden] = [["source", "speed", "graph"].includes(tab), tab !== "source"];
    if (speed) speed.hidden = tab !== "speed";
    refill(body, contents.tab === tab && PANELS[tab][1](state, contents));
  });
  return h(".side", h(".tabs", { role: "tablist", onkeydown }, tabs), body, graph, speed, source);
}
