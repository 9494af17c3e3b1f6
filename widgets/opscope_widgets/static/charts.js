// Small SVG charts. The kernel has already placed every point between 0 and 1.

const CHART = { width: 300, height: 118, left: 38, right: 8, top: 12, bottom: 18 };
const chartX = (at) => CHART.left + at * (CHART.width - CHART.left - CHART.right);
const chartY = (at) => CHART.height - CHART.bottom - at * (CHART.height - CHART.top - CHART.bottom);

function figure(caption, ...shapes) {
  const svg = h("svg.chart", { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": caption }, shapes);
  return h("figure", h("figcaption", caption), svg);
}

function pointChart({ points, line, guides = [], xTicks, yTicks, caption }) {
  const anchor = (at) => (at < 0.1 ? "start" : at > 0.9 ? "end" : "middle");
  const curve = (heights) => heights.map((y, i) => `${chartX(points[i][0])},${chartY(y)}`).join(" ");
  const chart = figure(
    caption,
    yTicks.map(([at, label]) => [
      h("line", { x1: chartX(0), x2: chartX(1), y1: chartY(at), y2: chartY(at) }),
      h("text", { x: CHART.left - 4, y: chartY(at) + 3, "text-anchor": "end" }, label),
    ]),
    xTicks.map(([at, label]) => h("text", { x: chartX(at), y: CHART.height - 4, "text-anchor": anchor(at) }, label)),
    guides.map(([, heights], i) => h(`polyline.guide${i}`, { points: curve(heights) })),
    line && h("polyline", { points: curve(points.map(([, y]) => y)) }),
    points.map(([x, y, fails]) => h(fails ? "circle.over" : "circle.within", { cx: chartX(x), cy: chartY(y), r: 1.8 })),
  );
  if (guides.length) chart.append(h(".guides", guides.map(([name], i) => h(`span.guide${i}`, name))));
  return chart;
}

function histogram(bars) {
  const pitch = CHART.width / bars.length;
  const brief = new Intl.NumberFormat("en-US", { notation: "compact" });
  const columns = bars.map(({ label, counts, heights }, i) => {
    const present = [0, 1].filter((side) => counts[side]);
    const width = (pitch - 6) / present.length;
    const middle = { x: (i + 0.5) * pitch, "text-anchor": "middle" };
    return [
      present.map((side, place) =>
        h(side ? "rect.over" : "rect.within", { x: i * pitch + 3 + place * width, width, y: chartY(heights[side]), height: chartY(0) - chartY(heights[side]) }),
      ),
      present.length > 0 && h("text", { ...middle, y: chartY(Math.max(...heights)) - 3 }, brief.format(counts[0] + counts[1])),
      h("text", { ...middle, y: CHART.height - 4 }, label),
    ];
  });
  const base = h("line", { x1: 0, x2: CHART.width, y1: chartY(0), y2: chartY(0) });
  return figure("Cells by error in ULP, on a logarithmic count. Orange ones miss the tolerance.", base, columns.flat(2));
}
