// Building elements. Strings always become text nodes, so a name from a file is never markup.

const SVG_TAGS = new Set(["svg", "line", "circle", "polyline", "path", "text", "rect", "g", "title"]);
const isObject = (value) => value?.constructor === Object;

/** h("button.primary", {onclick}, "Run") */
function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean).map((name) => `os-${name}`));
  if (isObject(rest[0])) setAttributes(node, rest.shift());
  return fill(node, ...rest);
}

function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return node;
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return node;
}

/** Replaces a node's contents, and gives the focus back to the element with the same data-key. */
function refill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(node, ...children);
  if (key) [...node.querySelectorAll("[data-key]")].find((one) => one.dataset.key === key)?.focus();
}

function option(value, label = value, more = {}) {
  return h("option", { value, ...more }, label);
}

/** Shows a value even if it is none of the choices, as when code has set it. */
function choose(select, value) {
  if (![...select.options].some((one) => one.value === value)) select.append(option(value));
  select.value = value;
}

/** A figure that the kernel drew. `dress(node, kind, number)` gets each part whose id was "kind:number". */
function kernelFigure(text, label, dress) {
  const svg = new DOMParser().parseFromString(text, "text/html").querySelector("svg");
  svg.querySelector("style")?.remove(); // Its rules would apply to the whole page.
  for (const node of svg.querySelectorAll("g[id*=':']")) {
    dress(node, ...node.id.split(":"));
    node.removeAttribute("id");
  }
  return setAttributes(svg, { class: "os-plot", role: "img", "aria-label": label });
}

/** Returns whether the text reached the clipboard, which a browser may refuse. */
const copied = async (text) => navigator.clipboard?.writeText(text).then(() => true, () => false);

const count = (number) => number.toLocaleString("en-US");

/** The model, with listeners that are removed when the view goes. */
function connect(model) {
  const removals = [];
  return {
    get: (name) => model.get(name),
    set(changes) {
      for (const [name, value] of Object.entries(changes)) model.set(name, value);
      model.save_changes();
    },
    ask: (action, details) => model.send({ do: action, ...details }),
    watch(names, listener) {
      for (const event of names.split(" ").map((name) => `change:${name}`)) {
        model.on(event, listener);
        removals.push(() => model.off(event, listener));
      }
      listener();
    },
    onClose: (removal) => removals.push(removal),
    close: () => removals.forEach((removal) => removal()),
  };
}

/** A widget's outer element. It keeps JupyterLab's shortcuts and MathJax out, and follows the theme. */
function themedRoot(kind, state, onTheme = () => {}) {
  const root = h(`.root.${kind}`, { "data-lm-suppress-shortcuts": "true" });
  root.classList.add("tex2jax_ignore", "mathjax_ignore");
  const update = () => {
    const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
    const dark = jpThemeLight === "false" || /dark/.test(vscodeThemeKind ?? document.documentElement.getAttribute("theme"));
    const theme = dark ? "dark" : "light";
    if (root.dataset.theme === theme) return;
    const isChange = Boolean(root.dataset.theme);
    root.dataset.theme = theme;
    // JupyterLab announces a theme a moment before its colours apply.
    if (isChange) [0, 200, 1000].forEach((delay) => setTimeout(onTheme, delay));
  };
  const observer = new MutationObserver(update);
  observer.observe(document.body, { attributes: true });
  state.onClose(() => observer.disconnect());
  update();
  return root;
}
