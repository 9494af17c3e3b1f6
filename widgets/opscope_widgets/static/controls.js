// The two rows of controls, and the error that appears beside one of them.

const fullDeviceName = (name) => (name === "wgpu" ? "wgpu:#0" : name);

function field(name, label, control, grow = 1) {
  control.setAttribute("aria-label", label);
  control.dataset.key = name;
  return h("label.field", { "data-field": name, style: `flex-grow:${grow}` }, h("span", label), control);
}

/** The best match comes first. A call matches none. */
function matchingOps(ops, text) {
  const plain = (words) => words.toLowerCase().replaceAll("_", "");
  const query = plain(text.trim());
  const rank = (op) => [plain(op[0]) === query, plain(op[0]).includes(query), op[1].includes(query), plain(` ${op.join(" ")}`).includes(` ${query}`)].indexOf(true);
  return ops.filter((op) => !query.includes("(") && rank(op) >= 0).sort((a, b) => rank(a) - rank(b));
}

function opItem([name, family, formula], isActive, pick) {
  const onmousedown = (event) => (event.preventDefault(), pick(name));
  return h(".item", { role: "option", "aria-selected": String(isActive), onmousedown }, h("b", name), h("span", formula), h("i", family));
}

/** A text box that searches the ops by name, family and description, or takes a call such as softmax(r(3, 4)). */
function opSearch(state) {
  const input = h("input", { role: "combobox", "aria-expanded": "false", autocomplete: "off", spellcheck: "false" });
  const list = h(".menu", { role: "listbox", hidden: true });
  let matches = [];
  let active = 0;
  const close = () => {
    list.hidden = true;
    input.setAttribute("aria-expanded", "false");
  };
  const pick = (name) => {
    Object.assign(input, { value: name, isInUse: false });
    close();
    state.set({ op: name });
  };
  const draw = () => {
    const rows = matches.map((op, i) => opItem(op, i === active, pick));
    fill(list, rows.length ? rows : h(".item", input.value.includes("(") ? "Press Enter to open this call." : "No op matches. A call works too: softmax(r(3, 4))"));
    list.hidden = false;
    input.setAttribute("aria-expanded", "true");
    rows[active]?.scrollIntoView({ block: "nearest" });
  };
  const search = (text) => {
    matches = matchingOps(state.get("_options").ops, text);
    active = text.trim() ? 0 : Math.max(0, matches.findIndex(([name]) => name === state.get("op")));
    draw();
  };
  input.onclick = () => list.hidden && (input.select(), search(""));
  const pickTyped = () => pick((!list.hidden && matches[active]?.[0]) || input.value.trim() || state.get("op"));
  const giveUp = () => (close(), Object.assign(input, { value: state.get("op"), isInUse: false }));
  input.oninput = () => ((input.isInUse = true), search(input.value));
  input.onblur = () => (input.isInUse && matches[0]?.[0] === input.value ? pick(input.value) : giveUp());
  input.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move && list.hidden) search("");
    else if (move) (active = Math.max(0, Math.min(matches.length - 1, active + move))), draw();
    else if (event.key === "Enter") pickTyped();
    else if (event.key === "Escape") giveUp();
    else if (event.key === "Tab" && input.isInUse) return pickTyped();
    else return;
    event.preventDefault();
  };
  state.watch("op", () => showValue(input, state.get("op")));
  const wrapper = field("op", "Op (type to search)", input, 15);
  input.title = "An op, or a call such as softmax(r(3, 4))";
  wrapper.append(list);
  return wrapper;
}

function attributeField(state, { name, kind, default: fallback, choices }) {
  const value = state.get("attrs")[name];
  const set = (given) => {
    const { [name]: _, ...others } = state.get("attrs");
    state.set({ attrs: given === "" ? others : { ...others, [name]: given } });
  };
  const text = (given) => (Array.isArray(given) ? given.join(", ") : String(given ?? ""));
  let control;
  if (kind === "flag") {
    control = h("input", { type: "checkbox", checked: Boolean(Number(value ?? fallback)), onchange: ({ target }) => set(+target.checked) });
  } else if (choices.length) {
    control = h("select", { onchange: ({ target }) => set(target.value) }, optionsOf(choices));
    choose(control, text(value ?? fallback));
  } else {
    const placeholder = text(fallback) || (name === "axes" ? "all" : "");
    control = textBox(set, { value: text(value), placeholder });
  }
  const wrapper = field(`attrs.${name}`, name, control, 0);
  wrapper.classList.add(kind === "flag" ? "os-flag" : "os-attribute");
  return wrapper;
}

const optionsOf = (names) => names.map((name) => option(name));

/** A select bound to a trait; "" stands for None. `choices` makes its options from the trait `source`. */
function traitSelect(state, trait, choices, shown = (value) => value ?? "", source = "_options") {
  const node = h("select", { onchange: () => state.set({ [trait]: node.value || null }) });
  state.watch(`${trait} ${source}`, () => choose(refill(node, choices(state.get(source))), shown(state.get(trait))));
  return node;
}

function shapeField(state) {
  const input = textBox((shape) => state.set({ shape }));
  const text = (value) => (Array.isArray(value) ? value.map(text).join(Array.isArray(value[0]) ? "; " : "x") || "scalar" : String(value));
  const wrapper = field("shape", "Shape", input);
  state.watch("shape", () => showValue(input, text(state.get("shape"))));
  // Only an example or an op resizes it. Else the next control would move away from a click that ends the typing.
  state.watch("_options", () => (wrapper.style.flexGrow = Math.min(32, Math.max(13, text(state.get("shape")).length * 1.1))));
  return wrapper;
}

function caseRow(state) {
  const setSeed = (text) => (state.set({ seed: Math.min(2 ** 32, Math.max(0, Math.trunc(+text) || 0)) }), showValue(seed, state.get("seed")));
  const seed = textBox(setSeed, { type: "number", min: 0 });
  state.watch("seed", () => showValue(seed, state.get("seed")));
  const example = traitSelect(state, "example", ({ examples, opened }) => [
    option("", opened ? `Changed: ${opened}` : "–", { disabled: true, hidden: true }),
    examples.map(([label, names]) => h("optgroup", { label }, optionsOf(names))),
  ]);
  return h(
    ".row",
    field("example", "Example", example, 23),
    opSearch(state),
    shapeField(state),
    field("dtype", "Dtype", traitSelect(state, "dtype", ({ dtypes }) => optionsOf(dtypes)), 11),
    field("kind", "Input", traitSelect(state, "kind", ({ kinds }) => [option("case", "as given"), optionsOf(kinds)]), 12),
    field("seed", "Seed", seed, 5),
    field("layout", "Layout", traitSelect(state, "input_layout", ({ layouts }) => [option("", "as given"), optionsOf(layouts)]), 10),
  );
}

function routeOptions(routes) {
  const chosen = routes.find((one) => one.chosen);
  const group = (label, rows) => rows.length > 0 && h("optgroup", { label }, rows.map((one) => option(one.route, one.route, { title: one.reason })));
  return [
    option("auto", chosen ? `auto · ${chosen.route}` : "auto"),
    group("Yours", routes.filter((one) => one.own)),
    group("Sound", routes.filter((one) => one.eligible && !one.pitfall && !one.own)),
    group("Pitfalls: wrong on purpose", routes.filter((one) => one.eligible && one.pitfall)),
    group("Do not apply to this case", routes.filter((one) => !one.eligible)),
  ];
}

function runRow(state, attributes) {
  const deviceOptions = ({ devices }) => devices.map(([name, about]) => option(name, about ? `${name} · ${about}` : name));
  const device = traitSelect(state, "device", deviceOptions, fullDeviceName);
  const route = traitSelect(state, "route", routeOptions, undefined, "_routes");
  const presets = ({ tolerances, comparesArrays }) => [option("", "default"), !comparesArrays && option("derived"), optionsOf(tolerances), option("custom", "custom…")];
  const tolerance = traitSelect(state, "tolerance", presets, (value) => (isObject(value) ? "custom" : (value ?? "")));
  const startCustom = (event) => {
    if (tolerance.value !== "custom") return;
    event.stopImmediatePropagation();
    state.set({ tolerance: { ulp: 4 }, tab: "tolerance" });
  };
  tolerance.addEventListener("change", startCustom, true);
  const inplace = h("input", { type: "checkbox", onchange: () => state.set({ inplace: inplace.checked }) });
  const inplaceField = field("inplace", "in place", inplace, 0);
  inplaceField.classList.add("os-flag");
  state.watch("inplace _options", () => {
    inplace.checked = state.get("inplace");
    inplaceField.hidden = !state.get("_options").inplace && !inplace.checked;
  });
  const notice = h(".notice", { role: "status" });
  state.watch("_notice", () => (fill(notice, state.get("_notice")).title = state.get("_notice")));
  return h(".row.second", field("device", "Device", device, 0), field("route", "Route", route, 0), field("tolerance", "Tolerance", tolerance, 0), inplaceField, attributes, notice);
}

function showProblem(state, root) {
  root.querySelector(".os-problem")?.remove();
  root.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
  const { field: name, message } = state.get("_problem");
  if (!message) return;
  const fields = [...root.querySelectorAll(".os-field")];
  const owner = fields.find((one) => one.dataset.field === name);
  owner?.querySelector("input, select").setAttribute("aria-invalid", "true");
  const retry = name === "run" && h("button", { onclick: () => state.ask("run") }, "Run again");
  // A caret lines up under its character only in a fixed-width font.
  const [, words, pointer] = message.match(/^(.*)\n( .*\n *\^)$/) ?? [null, message];
  const note = h(".problem", { role: "alert", style: pointer && "max-width:540px" }, words, pointer && h("pre", pointer), retry);
  (owner ?? root).append(note);
  if (owner && owner.getBoundingClientRect().left + 360 > root.getBoundingClientRect().right) note.classList.add("os-leftward");
}

function controls(state) {
  const attributes = h(".attributes");
  const root = h(".controls", caseRow(state), runRow(state, attributes));
  root.classList.toggle("os-arrays", state.get("_options").comparesArrays);
  state.watch("attrs _options _problem", () => {
    refill(attributes, state.get("_options").attributes.map((one) => attributeField(state, one)));
    showProblem(state, root);
  });
  return root;
}
