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

/** Handlers are looked up at each event, so that `refill` can replace them. */
function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      (node.handlers ??= {})[name] = value;
      node.addEventListener(name.slice(2), handle);
    } else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return node;
}

const handle = (event) => event.currentTarget.handlers[`on${event.type}`]?.(event);
const flattened = (children) => children.flat(3).filter((child) => child || child === 0);

function fill(node, ...children) {
  node.replaceChildren(...flattened(children));
  return node;
}

/**
 * As `fill`, but an element with the same tag and data-key is updated and not replaced. So it keeps its focus, its
 * typing, its open menu and a click that has begun. A handler must reach its element through the event.
 */
function refill(node, ...children) {
  const spare = new Map();
  for (const old of node.childNodes) spare.get(identity(old))?.push(old) ?? spare.set(identity(old), [old]);
  const wanted = flattened(children).map((child) => {
    const fresh = child instanceof Node ? child : new Text(child);
    const old = spare.get(identity(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = node.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
  return node;
}

const KEPT_ATTRIBUTES = ["open", "data-lm-suppress-shortcuts"];
const identity = (node) => `${node.nodeName} ${node.figureText ?? node.dataset?.key ?? node.dataset?.field ?? node.classList?.[0]}`;

function update(old, fresh) {
  if (old === fresh || old.figureText) return old;
  if (old instanceof Text) return old.data === fresh.data ? old : Object.assign(old, { data: fresh.data });
  const { value, checked } = fresh;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && !KEPT_ATTRIBUTES.includes(name)) old.removeAttribute(name);
  for (const { name, value: text } of fresh.attributes) if (old.getAttribute(name) !== text) old.setAttribute(name, text);
  setAttributes(Object.assign(old, { handlers: {} }), fresh.handlers ?? {});
  refill(old, [...fresh.childNodes]);
  if (old instanceof HTMLInputElement) old.checked = checked;
  if (old instanceof HTMLInputElement || old instanceof HTMLSelectElement) showValue(old, value);
  return old;
}

/** A box that hands its text to `commit` on Enter, or when it is left. */
function textBox(commit, { onkeydown, ...attributes } = {}) {
  const onchange = ({ target }) => ((target.isInUse = false), commit(target.value.trim()));
  const finish = (event) => event.target.isInUse && onchange(event);
  return h("input", {
    spellcheck: "false", autocomplete: "off", ...attributes, onchange, onblur: finish,
    oninput: ({ target }) => (target.isInUse = true),
    // JupyterLab swallows Enter before a text box can turn it into a change.
    onkeydown: (event) => (["Enter", "ArrowUp", "ArrowDown"].includes(event.key) && finish(event), onkeydown?.(event)),
  });
}

/** It never overwrites what is being typed, and a text that Tab has selected stays selected. */
function showValue(control, value) {
  if (control.isInUse || control.value === String(value)) return;
  const isSelected = control === document.activeElement && control.selectionEnd - control.selectionStart === control.value.length;
  control.value = value;
  if (isSelected) control.select();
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
  svg.figureText = text; // `refill` keeps a figure or replaces it, whole.
  return setAttributes(svg, { class: "os-plot", role: "img", "aria-label": label });
}

/** Returns whether the text reached the clipboard, which a browser may refuse. */
const copied = async (text) => navigator.clipboard?.writeText(text).then(() => true, () => false);

const count = (number) => number.toLocaleString("en-US");
