// The heatmaps with their toolbar, axis pickers and legend.

function toggle(state, trait, label, title) {
  const button = h("button", { title, onclick: () => state.set({ [trait]: !state.get(trait) }) }, label);
  state.watch(trait, () => button.setAttribute("aria-pressed", String(state.get(trait))));
  return button;
}

/** For three or more long axes: which two to draw, and for each other one a slice or its worst. */
function axisPickers(state, map) {
  if (map.empty || map.longAxes.length < 3) return [];
  const picker = (label, place) => {
    const onchange = ({ target }) => {
      const [axis, axes] = [+target.value, [...map.axes]];
      if (axes[1 - place] === axis) axes[1 - place] = axes[place];
      axes[place] = axis;
      state.set({ axes, window: null });
    };
    const select = h("select", { "aria-label": label, "data-key": label, onchange }, map.longAxes.map((axis) => option(axis, `axis ${axis}`)));
    select.value = map.axes[place];
    return h("label", label, select);
  };
  const slicer = (axis) => {
    const at = state.get("slices")[axis] ?? -1;
    const text = (value) => (value < 0 ? "worst" : value);
    const slider = h("input", {
      type: "range", min: -1, max: map.shape[axis] - 1, value: at, "aria-label": `Slice of axis ${axis}`,
      oninput: ({ target }) => {
        fill(target.nextSibling, text(+target.value));
        state.set({ slices: { ...state.get("slices"), [axis]: target.value < 0 ? null : +target.value } });
      },
    });
    return h("label", { "data-key": `slice${axis}` }, `axis ${axis}`, slider, h("output", text(at)));
  };
  return [picker("Rows", 0), picker("Columns", 1), map.longAxes.filter((axis) => !map.axes.includes(axis)).map(slicer)];
}

function toolbar(state, current) {
  const hasInputs = !state.get("_options").comparesArrays;
  const views = Object.entries(state.get("_style").views).filter(([name]) => hasInputs || !["input", "condition"].includes(name));
  const view = h("select", { "aria-label": "View" }, views.map(([name, [label]]) => option(name, label)));
  view.onchange = () => {
    const otherTensor = (view.value === "input") !== (state.get("view") === "input");
    state.set({ view: view.value, ...(otherTensor && { output: null, window: null, axes: [], slices: {} }) });
  };
  state.watch("view", () => (view.value = state.get("view")));
  const tensor = h("select", { "aria-label": "Tensor", onchange: () => state.set({ output: +tensor.value, window: null, cell: null }) });
  const workgroups = toggle(state, "workgroups", "Workgroups", "Draw the boundaries between workgroups");
  state.watch("_picture", () => {
    const picture = state.get("_picture");
    if (!picture.maps) return;
    for (const one of view.options) one.disabled = Boolean(picture.node) && ["input", "condition"].includes(one.value);
    refill(tensor, picture.tensors.map(([index, name]) => option(index, name))).value = picture.tensor;
    tensor.hidden = picture.tensors.length < 2;
    workgroups.disabled = !picture.maps.at(-1).hasWorkgroups;
  });
  const zoom = h(
    ".group",
    h("button", { "aria-label": "Zoom out", title: "Zoom out (−)", onclick: () => current.zoom(2) }, "−"),
    h("button", { "aria-label": "Zoom in", title: "Zoom in (+), or click the map and scroll", onclick: () => current.zoom(0.5) }, "+"),
    h("button", { title: "Show everything (0)", onclick: () => state.set({ window: null }) }, "Fit"),
  );
  const worst = h("button", { title: "Zoom to the largest error in ULP, and then to the cell furthest over its tolerance (w)", onclick: () => current.map && current.goToWorst() }, "Go to worst");
  const pin = toggle(state, "pinned", "Pin", "Keep this result beside the next ones, on one scale");
  return h(".toolbar", view, tensor, h(".spacer"), zoom, worst, workgroups, pin);
}

function followSize(state, heatmaps) {
  const current = heatmaps.at(-1);
  let resizing;
  const observer = new ResizeObserver(() => {
    heatmaps.forEach((one) => one.paint());
    clearTimeout(resizing);
    // The kernel sends no more cells than there are pixels, so that the browser drops none.
    resizing = setTimeout(() => current.room().every((side) => side > 0) && state.set({ _room: current.room() }), 100);
  });
  observer.observe(current.frame);
  state.onClose(() => (observer.disconnect(), clearTimeout(resizing)));
}

function stage(state, theme) {
  const style = state.get("_style");
  const heatmaps = [new Heatmap(state, true), new Heatmap(state, false)];
  const current = heatmaps[1];
  const [pickers, key] = [h(".pickers"), h(".legend")];
  const nodeBar = h(".nodebar", { hidden: true });
  const maps = h(".maps", heatmaps.map((one) => one.node));
  const node = h(".stage", toolbar(state, current), nodeBar, pickers, maps, key);

  function redraw() {
    const picture = state.get("_picture");
    if (!picture.maps) return;
    const colours = style.palette[theme()];
    const table = colourTable(colours, picture.legend.ramps);
    const shown = picture.maps.map(unpack);
    const latest = shown.at(-1);
    const codes = new Set();
    for (const { marks } of shown) for (let i = 0; i < marks.length; i++) if (marks[i] & 7) codes.add(marks[i] & 7);
    fill(key, !latest.empty && legend(picture.legend, colours, style.marks.filter((_, i) => codes.has(i + 1))));
    nodeBar.hidden = !picture.node;
    const back = h("button.primary", { "data-key": "back", onclick: () => state.set({ node: null }) }, "Back to the result");
    refill(nodeBar, picture.node && [back, h("span", { title: picture.node.figures }, "Node ", h("b", picture.node.label))]);
    refill(pickers, axisPickers(state, latest));
    heatmaps[0].node.hidden = shown.length < 2;
    heatmaps.slice(-shown.length).forEach((heatmap, i) => {
      fill(heatmap.caption, shown.length > 1 && [h("b", i ? "Now " : "Pinned "), shown[i].caption]).title = shown[i].title;
      heatmap.show(shown[i], table, { ...picture.legend, marks: style.marks }, picture.asked);
    });
    addReadouts();
    document.dispatchEvent(new CustomEvent("opscope-painted", { detail: latest }));
  }

  function addReadouts() {
    const { maps: readouts, number } = state.get("_readouts");
    if (!number || number !== state.get("_picture").number) return;
    heatmaps.slice(-readouts.length).forEach((heatmap, i) => heatmap.map && heatmap.addReadout(readouts[i]));
  }
  state.watch("_picture", redraw);
  state.watch("_readouts", addReadouts);
  followSize(state, heatmaps);
  return { node, redraw };
}
