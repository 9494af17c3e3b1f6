// One heatmap on a canvas: painting, hover, selection, zoom and pan.

const MARGIN = { left: 46, top: 4, right: 6, bottom: 30 };
const EDGE_LEFT = 8;
const EDGE_TOP = 16;
const FOUND = 32;
const LARGEST_CELL = 72;
const MOST_RINGS = 30;
const MOST_GLYPHS = 50;

/** A typed array over a binary buffer of the model, which may not be aligned. */
function typed(Type, view) {
  return new Type(view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength));
}

function unpack(map) {
  return map.empty ? { ...map, marks: [] } : { ...map, levels: typed(Uint8Array, map.levels), marks: typed(Uint8Array, map.marks) };
}

/** Each cell's position and value, which arrive just after its colour. */
function unpackReadout({ cells, values }) {
  return { cells: typed(Int32Array, cells), values: typed(values.byteLength === cells.byteLength ? Float32Array : Float64Array, values) };
}

function indexText(flat, shape) {
  const index = shape.map(() => 0);
  for (let axis = shape.length - 1; axis >= 0; axis--) [index[axis], flat] = [flat % shape[axis], Math.floor(flat / shape[axis])];
  return shape.length ? `[${index.join(", ")}]` : "scalar";
}

function valueText(value) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value > 0 ? "∞" : "−∞";
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e10) return count(value);
  return size < 1e-3 || size >= 1e7 ? value.toExponential(3) : String(+value.toPrecision(5));
}

function tickStep(span, most) {
  return 2 ** Math.max(0, Math.ceil(Math.log2(span / Math.max(1, most))));
}

class Heatmap {
  constructor(state, isPinned) {
    Object.assign(this, { state, isPinned, waiting: [] });
    this.canvas = h("canvas", { tabindex: 0, role: "img" });
    this.tip = h(".tip", { hidden: true });
    this.caption = h(".mapcaption");
    this.frame = h(".frame", this.canvas, this.tip);
    this.node = h(".map", this.caption, this.frame);
    this.image = document.createElement("canvas");
    this.canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.canvas.onpointerdown = (event) => this.onPress(event);
    this.canvas.onpointermove = (event) => (this.drag ? this.onDrag(event) : this.onHover(event));
    this.canvas.onpointerup = (event) => this.onRelease(event);
    this.canvas.onpointerleave = () => (this.tip.hidden = true);
    this.canvas.ondblclick = () => state.set({ window: null });
    this.canvas.onkeydown = (event) => this.onKey(event);
  }

  /** `asked` has the cell and the window that the picture was made for. The user may have moved on since. */
  show(map, table, look, asked) {
    const isBehind = (name) => isSame(this.map?.plane, map.plane) && !isSame(asked[name], this.state.get(name));
    if (isBehind("cell")) map.selected = this.map.selected;
    if (!this.drag && !isBehind("window")) this.window = map.window;
    Object.assign(this, { map, table, look });
    this.canvas.setAttribute("aria-label", `Heatmap of ${map.title}. Arrow keys select a cell; plus and minus zoom.`);
    if (!map.empty) {
      [this.image.height, this.image.width] = map.size;
      const pixels = new ImageData(map.size[1], map.size[0]);
      const words = new Uint32Array(pixels.data.buffer);
      for (let i = 0; i < words.length; i++) {
        words[i] = table[map.levels[i]];
        if (map.highlights && !(map.marks[i] & FOUND)) words[i] &= 0x30ffffff;
      }
      this.image.getContext("2d").putImageData(pixels, 0, 0);
    }
    this.paint();
  }

  /** A picture's cells come a moment after its colours. A click or a key in between waits for them. */
  withCells(action) {
    if (this.map.cells) action();
    else this.waiting.push(action);
  }

  addReadout(readout) {
    Object.assign(this.map, unpackReadout(readout));
    this.waiting.splice(0).forEach((action) => action());
    this.paint();
  }

  /** The rows and columns of pixels that the plot has. */
  room() {
    return [this.frame.clientHeight - MARGIN.top - MARGIN.bottom, this.frame.clientWidth - MARGIN.left - MARGIN.right];
  }

  paint() {
    const { canvas, map } = this;
    const [height, width] = this.room();
    if (!map || width <= 0 || height <= 0) return;
    const ratio = devicePixelRatio || 1;
    [canvas.width, canvas.height] = [this.frame.clientWidth * ratio, this.frame.clientHeight * ratio];
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    this.ink = (name) => style.getPropertyValue(`--os-${name}`);
    pen.scale(ratio, ratio);
    Object.assign(pen, { font: `11px ${style.fontFamily}`, textAlign: "center", textBaseline: "middle", fillStyle: this.ink("muted") });
    if (map.empty) return pen.fillText(`Nothing to draw: the shape is [${map.shape.join(", ")}].`, MARGIN.left + width / 2, height / 2);

    const [top, left, bottom, right] = this.window;
    this.cell = [Math.min(height / (bottom - top), LARGEST_CELL), Math.min(width / (right - left), 1.5 * LARGEST_CELL)];
    this.box = [MARGIN.left, MARGIN.top, this.cell[1] * (right - left), this.cell[0] * (bottom - top)];
    this.paintAxes(pen);
    pen.save();
    pen.beginPath();
    pen.rect(...this.box);
    pen.clip();
    pen.imageSmoothingEnabled = false;
    const [x, y, w, tall] = this.block(0);
    pen.drawImage(this.image, x, y, w * map.size[1], tall * map.size[0]);
    this.paintOverlays(pen, w, tall);
    pen.restore();
    pen.strokeStyle = this.ink("border");
    pen.strokeRect(this.box[0] - 0.5, this.box[1] - 0.5, this.box[2] + 1, this.box[3] + 1);
  }

  point(row, column) {
    return [MARGIN.left + (column - this.window[1]) * this.cell[1], MARGIN.top + (row - this.window[0]) * this.cell[0]];
  }

  /** The rectangle of raster entry i. */
  block(i) {
    const { window: [top, left], step, size } = this.map;
    return [...this.point(top + Math.floor(i / size[1]) * step[0], left + (i % size[1]) * step[1]), step[1] * this.cell[1], step[0] * this.cell[0]];
  }

  paintAxes(pen) {
    const { map, box, window: [top, left, bottom, right] } = this;
    const across = tickStep(right - left, box[2] / 46);
    for (let column = Math.ceil(left / across) * across; column < right && map.axes.length; column += across) {
      const furthest = this.frame.clientWidth - pen.measureText(count(column)).width / 2;
      pen.fillText(count(column), Math.min(this.point(0, column + 0.5)[0], furthest), box[1] + box[3] + 9);
    }
    const [rows, columns] = map.axes;
    const name = map.axes.length === 2 ? `axis ${rows} ↓   axis ${columns} →` : map.wraps ? `axis ${rows}, wrapped every ${count(map.plane[1])}` : map.axes.length ? `axis ${rows}` : "one value";
    const shrunk = map.step[0] * map.step[1] > 1 ? `   ·   worst of each ${map.step.join(" × ")}` : "";
    pen.fillText(name + shrunk, box[0] + box[2] / 2, box[1] + box[3] + 23);
    pen.textAlign = "right";
    const down = tickStep(bottom - top, box[3] / 28);
    for (let row = Math.ceil(top / down) * down; row < bottom && map.plane[0] > 1; row += down) {
      pen.fillText(count(map.wraps ? row * map.plane[1] : row), box[0] - 5, Math.max(6, this.point(row + 0.5, 0)[1]), box[0] - 6);
    }
    pen.textAlign = "center";
  }

  paintOverlays(pen, width, height) {
    const { map, look } = this;
    const marked = [];
    const failing = [];
    pen.beginPath();
    for (let i = 0; i < map.marks.length; i++) {
      if (map.marks[i] & 7) marked.push(i);
      if (look.broken && map.levels[i] >= STEPS && map.levels[i] < PADDING && failing.length <= MOST_RINGS) failing.push(i);
      if (!(map.marks[i] & (EDGE_LEFT | EDGE_TOP))) continue;
      const [x, y] = this.block(i);
      if (map.marks[i] & EDGE_LEFT && width >= 1) pen.moveTo(x, y), pen.lineTo(x, y + height);
      if (map.marks[i] & EDGE_TOP && height >= 3) pen.moveTo(x, y), pen.lineTo(x + width, y);
    }
    Object.assign(pen, { strokeStyle: this.ink("text"), globalAlpha: 0.55 }).stroke();
    pen.globalAlpha = 1;

    const centre = (i) => ((box) => [box[0] + width / 2, box[1] + height / 2])(this.block(i));
    const side = Math.min(width, height);
    if (failing.length <= MOST_RINGS && side < 6) {
      Object.assign(pen, { strokeStyle: this.ink("wrong"), lineWidth: 2 });
      for (const i of failing) pen.beginPath(), pen.arc(...centre(i), 7, 0, 7), pen.stroke();
    }
    if (map.cells && width >= 58 && height >= 22) {
      for (let i = 0; i < map.cells.length; i++) {
        const colour = this.table[map.levels[i]];
        const brightness = 0.3 * (colour & 255) + 0.6 * ((colour >> 8) & 255) + 0.1 * ((colour >> 16) & 255);
        pen.fillStyle = brightness > 135 ? "#000" : "#fff";
        if (map.cells[i] >= 0 && !(map.marks[i] & 7)) pen.fillText(valueText(map.values[i]), ...centre(i));
      }
    }
    this.paintGlyphs(pen, marked, centre, side);
    if (map.selected) this.paintSelection(pen);
  }

  paintGlyphs(pen, marked, centre, side) {
    const { map, look } = this;
    // Where there are too many marks to read, one in each patch stands for its neighbours.
    const patch = side >= 13 || marked.length <= MOST_GLYPHS ? 0 : 36;
    const nearest = new Map();
    for (const i of marked) {
      const [x, y] = centre(i);
      const key = patch ? (Math.floor(x / patch) * 4096 + Math.floor(y / patch)) * 8 + (map.marks[i] & 7) : i;
      const distance = patch && Math.hypot((x % patch) - patch / 2, (y % patch) - patch / 2);
      if (!(nearest.get(key)?.distance <= distance)) nearest.set(key, { i, distance });
    }
    for (const { i } of nearest.values()) {
      this.label(pen, look.marks[(map.marks[i] & 7) - 1][0], ...centre(i), Math.max(10, Math.min(side * 0.6, 16)));
    }
  }

  paintSelection(pen) {
    const [x, y] = this.point(this.map.selected[0] + 0.5, this.map.selected[1] + 0.5);
    const [tall, wide] = this.cell.map((size) => Math.max(size, 7));
    for (const [colour, lineWidth] of [["page", 4], ["text", 2]]) {
      Object.assign(pen, { strokeStyle: this.ink(colour), lineWidth }).strokeRect(x - wide / 2, y - tall / 2, wide, tall);
    }
  }

  /** Text with a halo, legible on any colour. */
  label(pen, text, x, y, size) {
    const font = pen.font.replace(/[\d.]+px/, `${size}px`);
    Object.assign(pen, { font, strokeStyle: this.ink("page"), fillStyle: this.ink("text"), lineWidth: 2.5, lineJoin: "round" });
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }

  /** The plane's row and column under the pointer, as fractions. */
  under(event) {
    return [this.window[0] + (event.offsetY - MARGIN.top) / this.cell[0], this.window[1] + (event.offsetX - MARGIN.left) / this.cell[1]];
  }

  /** The raster entry at a row and column, or -1. */
  entry([row, column]) {
    const { window: [top, left, bottom, right], step, size, cells } = this.map;
    if (!cells || row < top || row >= bottom || column < left || column >= right) return -1;
    const i = Math.floor((row - top) / step[0]) * size[1] + Math.floor((column - left) / step[1]);
    return cells[i] < 0 ? -1 : i;
  }

  onHover(event) {
    const { map, look, tip } = this;
    const i = map && !map.empty ? this.entry(this.under(event)) : -1;
    tip.hidden = i < 0;
    if (i < 0) return;
    const mark = look.marks[(map.marks[i] & 7) - 1];
    fill(tip, h("b", indexText(map.cells[i], map.shape)), ` ${valueText(map.values[i])} ${look.unit === "value" ? "" : look.unit}`, mark && h("div", mark[1]));
    tip.style.left = `${Math.max(0, Math.min(event.offsetX + 12, this.frame.clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${event.offsetY + 16}px`;
  }

  onPress(event) {
    if (!this.map || this.map.empty || event.button) return;
    this.drag = { x: event.offsetX, y: event.offsetY, window: this.window, moved: false };
    this.canvas.setPointerCapture(event.pointerId);
  }

  onDrag(event) {
    const { x, y, window: [top, left, bottom, right] } = this.drag;
    this.drag.moved ||= Math.hypot(event.offsetX - x, event.offsetY - y) > 4;
    this.tip.hidden = true;
    if (this.drag.moved) this.moveTo(top - (event.offsetY - y) / this.cell[0], left - (event.offsetX - x) / this.cell[1], bottom - top, right - left);
  }

  onRelease(event) {
    const clicked = this.drag && !this.drag.moved;
    this.drag = null;
    if (!clicked) return;
    const place = this.under(event);
    this.withCells(() => this.select(this.entry(place)));
  }

  select(i) {
    if (i < 0 || !this.map.selectable) return;
    const { window: [top, left], step, size } = this.map;
    this.map.selected = [top + Math.floor(i / size[1]) * step[0], left + (i % size[1]) * step[1]];
    this.state.set({ cell: this.map.cells[i], _in_pinned: this.isPinned, tab: "cell" });
    this.paint();
  }

  onWheel(event) {
    // Until the map is clicked, the wheel scrolls the notebook.
    if (!this.map || this.map.empty || !(event.ctrlKey || document.activeElement === this.canvas)) return;
    event.preventDefault();
    this.zoom(event.deltaY > 0 ? 1.3 : 1 / 1.3, this.under(event));
  }

  zoom(factor, anchor = this.map.selected) {
    if (this.map.empty) return;
    const [top, left, bottom, right] = this.window;
    const inside = anchor && anchor[0] >= top && anchor[0] <= bottom && anchor[1] >= left && anchor[1] <= right;
    const [row, column] = inside ? anchor : [(top + bottom) / 2, (left + right) / 2];
    const resized = (span) => Math.max(Math.min(span, 4), (factor > 1 ? Math.ceil : Math.floor)(span * factor));
    const [rows, columns] = [resized(bottom - top), resized(right - left)];
    this.moveTo(row - ((row - top) * rows) / (bottom - top), column - ((column - left) * columns) / (right - left), rows, columns);
  }

  /** Redraws at once from the cells at hand, and asks the kernel for the window's own. */
  moveTo(top, left, rows, columns) {
    [rows, columns] = [Math.min(rows, this.map.plane[0]), Math.min(columns, this.map.plane[1])];
    top = Math.max(0, Math.min(Math.round(top), this.map.plane[0] - rows));
    left = Math.max(0, Math.min(Math.round(left), this.map.plane[1] - columns));
    this.window = [top, left, top + rows, left + columns];
    this.paint();
    this.state.set({ window: this.window });
  }

  /** Moves the selection, or the window where that cannot move. */
  step(move, pans) {
    const { map } = this;
    if (map.empty) return;
    const [top, left, bottom, right] = this.window;
    const from = map.selected && this.entry(map.selected) >= 0 ? map.selected : [top, left];
    const next = from.map((at, axis) => at + move[axis] * map.step[axis]);
    if (this.entry(next) >= 0 && map.selectable && !pans) {
      this.select(this.entry(next));
    } else {
      const [rows, columns] = [bottom - top, right - left];
      this.moveTo(top + move[0] * Math.ceil(rows / 4), left + move[1] * Math.ceil(columns / 4), rows, columns);
    }
  }

  /** Arrow keys that follow wait for the new picture's cells. */
  goToWorst() {
    this.map.cells = null;
    this.state.ask("worst");
  }

  onKey(event) {
    if (!this.map || this.map.empty) return;
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (move) this.withCells(() => this.step(move, event.shiftKey));
    else if ("+=-".includes(event.key)) this.zoom(event.key === "-" ? 2 : 0.5);
    else if (event.key === "0") this.state.set({ window: null });
    else if (event.key === "w") this.goToWorst();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}
