// Colour tables, and the legend that explains them.

const STEPS = 127;
const SPECIAL = 254;
const PADDING = 255;

/** 256 RGBA words: the two ramps, the colour of special values, and transparent padding. */
function colourTable(colours, ramps) {
  const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const bytes = new Uint8ClampedArray(256 * 4);
  ramps.forEach((ramp, half) => {
    const stops = colours[ramp.colours].map(rgb);
    for (let step = 0; step < STEPS; step++) {
      const at = (step / (STEPS - 1)) * (stops.length - 1);
      const low = Math.min(Math.floor(at), stops.length - 2);
      const mixed = stops[low].map((value, i) => value + (stops[low + 1][i] - value) * (at - low));
      bytes.set([...mixed, 255], (half * STEPS + step) * 4);
    }
  });
  bytes.set([...rgb(colours.special[0]), 255], SPECIAL * 4);
  return new Uint32Array(bytes.buffer);
}

function legend({ ramps, broken, unit }, colours, marks) {
  const halves = ramps.map((ramp) =>
    h(
      ".ramp",
      h(".caption", ramp.caption || "\u00a0"),
      h(".bar", { style: `background:linear-gradient(to right,${colours[ramp.colours]})` }),
      h(".ticks", ramp.ticks.map(([at, label]) => h("span", { style: `left:${at * 100}%;transform:translateX(-${at * 100}%)` }, label))),
    ),
  );
  return [
    h(".scale", halves[0], broken && h(".break", { title: "The tolerance" }), halves[1]),
    h(".unit", unit),
    h(".keys", marks.map(([glyph, meaning]) => h("span", h("b", glyph), meaning))),
  ];
}
