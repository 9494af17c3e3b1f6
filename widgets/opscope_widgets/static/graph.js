// The Graph tab: an expression's nodes in layers, each with the error that it inherits and the error that it adds.

function levelStyle(table, level) {
  const [red, green, blue] = new Uint8Array(table.buffer, level * 4, 3);
  return `background:rgb(${red},${green},${blue});color:${0.3 * red + 0.6 * green + 0.1 * blue > 128 ? "#000" : "#fff"}`;
}

function dtypeMenu(state, node, dtypes) {
  const { [node.label]: own, ...others } = state.get("node_dtypes");
  const given = Object.hasOwn(state.get("node_dtypes"), node.label);
  const onchange = ({ target }) => state.set({ node_dtypes: target.value ? { ...others, [node.label]: target.value } : others });
  const menu = h(
    "select",
    { "aria-label": "Node dtype", title: "Compute this node in another dtype", "data-key": "node dtype", onchange },
    option("", given ? "as written" : node.dtype),
    dtypes.filter((name) => given || name !== node.dtype).map((name) => option(name)),
  );
  choose(menu, given ? own : "");
  return menu;
}

/** The nearest node in an arrow key's direction. */
function neighbour(nodes, from, key) {
  const [axis, sign] = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, -1], ArrowDown: [1, 1] }[key];
  const distance = ({ at }) => Math.abs(at[0] - from.at[0]) + 100 * Math.abs(at[1] - from.at[1]);
  return nodes.filter(({ at }) => sign * (at[axis] - from.at[axis]) > 0).sort((a, b) => distance(a) - distance(b))[0];
}

function graphNode(state, graph, node, table) {
  const [selected, blamed] = [state.get("node") === node.label, graph.blame?.node === node.label];
  const computed = !["input", "constant"].includes(node.kind);
  const entry = graph.nodes.some(({ label }) => label === state.get("node")) ? state.get("node") : (graph.blame?.node ?? graph.nodes[0].label);
  const facts = [node.kind, `${node.dtype}[${node.shape}]`, node.backward && "backward", computed && `error ${node.total} × tolerance`, blamed && "to blame"];
  const onkeydown = (event) => {
    if (event.key === "Escape") state.set({ node: null });
    else if (event.key.startsWith("Arrow")) {
      const next = neighbour(graph.nodes, node, event.key);
      event.target.closest(".os-drawing").querySelectorAll(".os-node > button")[graph.nodes.indexOf(next)]?.focus();
    } else return;
    event.preventDefault();
  };
  const button = h(
    "button",
    {
      title: `${node.label}: ${facts.filter(Boolean).join(", ")}`, "aria-pressed": String(selected), "data-key": `node:${node.label}`,
      tabindex: node.label === entry ? 0 : -1, onclick: () => state.set({ node: node.label }), onkeydown,
    },
    h("b", node.title),
    h("span.spec", h(Object.hasOwn(state.get("node_dtypes"), node.label) ? "span.dtype.changed" : "span.dtype", node.dtype), `[${node.shape}]`),
    h("span.halves", computed ? node.parts.map(([text, level]) => h("span", { style: levelStyle(table, level) }, text)) : h("span.muted", node.kind)),
  );
  const hasMenu = selected && node.overridable;
  return h(
    `.node.${node.backward ? "backward" : ""}.${blamed ? "blamed" : ""}.${hasMenu ? "editing" : ""}`,
    { style: `left:${node.at[0]}px;top:${node.at[1]}px;width:${graph.nodeSize[0]}px;height:${graph.nodeSize[1]}px` },
    button,
    blamed && h("span.flagged", "to blame"),
    hasMenu && dtypeMenu(state, node, graph.dtypes),
  );
}

function graphHeading(state, { blame, problem }) {
  const changes = Object.entries(state.get("node_dtypes"));
  const open = { "data-key": "blame", onclick: () => state.set({ node: blame.node }) };
  return [
    blame
      ? h("p", h("b.bad", "To blame: "), h("button.link", open, blame.node), ` (${causeName(blame.cause)}). ${blame.story} `, h("span.muted", blame.remedy))
      : h("p", h("b", "Every node is within its tolerance. "), h("span.muted", "Click one for its heatmap, and to change its dtype.")),
    changes.length > 0 &&
      h("p", h("span.muted", "Changed: "), `${changes.map(([label, dtype]) => `${label} in ${dtype}`).join(", ")}. `, h("button.link", { onclick: () => state.set({ node_dtypes: {} }) }, "Reset")),
    problem && h("p.bad", problem),
  ];
}

function graphDrawing(state, graph, table) {
  const [width, height] = graph.size;
  const edges = graph.edges.map(([source, target, [start, ...rest]]) => {
    const near = [source, target].some((i) => graph.nodes[i].label === state.get("node"));
    return h(near ? "path.near" : "path", { d: `M${start}C${rest.join(" ")}` });
  });
  const band = graph.backward && h(".band", { style: `top:${graph.backward[0][1]}px;height:${graph.backward[1][1]}px;min-width:${width}px` }, h("span", "backward pass"));
  return [band, h(".drawing", { style: `width:${width}px;height:${height}px` }, h("svg", { width, height }, edges), graph.nodes.map((one) => graphNode(state, graph, one, table)))];
}

function graphPanel(state, theme) {
  const [heading, scroller, key] = [h(".summary"), h(".scroller"), h(".legend")];
  const node = h(".graph", { role: "tabpanel" }, heading, scroller, key);
  let revealed;

  function redraw() {
    const graph = state.get("_graph");
    node.hidden = state.get("tab") !== "graph";
    if (node.hidden) return;
    if (!graph.nodes) {
      fill(heading, h("p.muted", "Only an expression that has run by its own nodes has a graph."));
      return [scroller, key].forEach((part) => fill(part));
    }
    const colours = state.get("_style").palette[theme()];
    refill(heading, graphHeading(state, graph));
    refill(scroller, graphDrawing(state, graph, colourTable(colours, graph.legend.ramps)));
    fill(key, legend(graph.legend, colours, []));
    reveal(graph);
  }

  /** Scrolls to the selected node, or else to the one to blame, when that is another than last time. */
  function reveal(graph) {
    const label = state.get("node") ?? graph.blame?.node;
    const target = graph.nodes.find((one) => one.label === label);
    if (!target || label === revealed || !scroller.clientHeight) return;
    const isFirst = revealed === undefined;
    revealed = label;
    [["scrollLeft", scroller.clientWidth], ["scrollTop", scroller.clientHeight]].forEach(([side, room], axis) => {
      const [start, size] = [target.at[axis], graph.nodeSize[axis]];
      if (isFirst || start < scroller[side] || start + size > scroller[side] + room) scroller[side] = start + (size - room) / 2;
    });
  }

  state.watch("_graph tab node node_dtypes", redraw);
  // It has no size until it is on the page.
  const observer = new ResizeObserver(() => state.get("_graph").nodes && reveal(state.get("_graph")));
  observer.observe(scroller);
  state.onClose(() => observer.disconnect());
  return { node, redraw };
}
