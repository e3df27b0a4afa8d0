// The two charts of a bisection. A plain script, since the one-file report holds it too.

(() => {
  const byId = (id) => document.getElementById(id);
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const tone = (status) => colour(["good", "bad"].includes(status) ? status : "untestable");
  const number = (value) => (value == null ? "–" : String(Number(value.toPrecision(4))));
  const median = (sorted) => (sorted[sorted.length >> 1] + sorted[(sorted.length - 1) >> 1]) / 2;
  const MOST_LISTED = 4;
  let plots = [];
  let drawn = "";

  // NaN and infinity arrive as text, and a log scale has no place for zero: both become gaps.
  const plottable = (value, log) => (typeof value === "number" && (!log || value > 0) ? value : null);

  function plot(place, log, options, data, xAxis = {}) {
    const axis = { stroke: colour("muted"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
    const ticks = (_, values) => values.map((value) => (value == null ? "" : number(value)));
    const scales = { x: { time: false, range: options.xRange }, y: { distr: log ? 3 : 1 } };
    const axes = [{ ...axis, size: 34, ...xAxis }, { ...axis, size: 58, values: ticks }];
    plots.push(new uPlot({ width: place.clientWidth, height: 270, scales, axes, ...options }, data, place));
  }

  // Where each curve is first NaN or infinite.
  const breaks = (chart) =>
    chart.curves.flatMap((curve) => {
      const [step, value] = curve.points.find(([, value]) => typeof value !== "number") ?? [];
      return value ? [{ curve, step, value }] : [];
    });

  function notes(chart, all, log, hasCurves) {
    const broken = breaks(chart).map(({ curve, step, value }) => `${curve.release} at seed ${curve.seed} is ${value} at step ${step}`);
    const more = broken.length > MOST_LISTED ? `; and ${broken.length - MOST_LISTED} more runs` : "";
    return [
      hasCurves && "Where the repro gives no steps, its values are counted from 0.",
      hasCurves && broken.length && `A cross at the top marks a value that is not finite: ${broken.slice(0, MOST_LISTED).join("; ")}${more}.`,
      hasCurves && chart.first_step && `The upright line marks the first difference, in step ${chart.first_step.step} of the training.`,
      byId("log").disabled && "There is no log scale, since that needs positive values.",
      log && all.includes(0) && "A log scale has no place for the values that are 0, so they are gaps.",
    ];
  }

  // One band for the good releases and one for the bad; before any is judged, one for each release.
  function drawCurves(chart, log) {
    const judged = chart.curves.filter((curve) => ["good", "bad"].includes(curve.status));
    const groups = new Map();
    for (const curve of judged.length ? judged : chart.curves) {
      const key = judged.length ? curve.status : curve.release;
      groups.set(key, [...(groups.get(key) ?? []), curve]);
    }
    const steps = [...new Set(chart.curves.flatMap((curve) => curve.points.map(([step]) => step)))].sort((a, b) => a - b);
    const [data, series, bands] = [[steps], [{ label: "step", value: (_, step) => step ?? "–" }], []];
    for (const [label, curves] of groups) {
      const lines = curves.map((curve) => resampled(curve.points, steps, log));
      const values = steps.map((_, i) => lines.map((line) => line[i]).filter((v) => v !== null).sort((a, b) => a - b));
      const first = series.length === 1;
      const stroke = judged.length ? tone(label) : colour(first ? "accent" : "untestable");
      const dashed = judged.length ? label === "bad" : !first;
      const edge = { width: 0, points: { show: false }, class: "edge" };
      data.push(...[median, (v) => v.at(-1), (v) => v[0]].map((pick) => values.map((v) => (v.length ? pick(v) : null))));
      series.push({ label: `${label} (${dashed ? "dashed" : "solid"})`, stroke, width: 2, dash: dashed ? [7, 5] : [], points: { show: false }, value: (_, v) => number(v) }, edge, edge);
      bands.push({ series: [series.length - 2, series.length - 1], fill: `${stroke}2b` });
    }
    const incrs = [0, 1, 2, 3, 4, 5, 6, 7, 8].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power));
    const drawBreaks = ({ ctx, bbox, valToPos }) => {
      ctx.save();
      Object.assign(ctx, { textAlign: "center", textBaseline: "top", font: `bold ${16 * devicePixelRatio}px sans-serif` });
      for (const { curve, step } of breaks(chart)) {
        ctx.fillStyle = tone(curve.status);
        ctx.fillText("×", valToPos(step, "x", true), bbox.top);
      }
      ctx.restore();
    };
    // A curve may count epochs, so the step is placed by its share of the training.
    const drawFirstStep = ({ ctx, bbox, valToPos }) => {
      if (!chart.first_step) return;
      const x = valToPos(steps[0] + chart.first_step.share * (steps.at(-1) - steps[0]), "x", true);
      ctx.save();
      Object.assign(ctx, { strokeStyle: colour("text"), lineWidth: devicePixelRatio });
      ctx.setLineDash([2 * devicePixelRatio, 3 * devicePixelRatio]);
      ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
      ctx.restore();
    };
    const options = { series, bands, hooks: { draw: [drawBreaks, drawFirstStep] } };
    plot(byId("curves"), log, options, data, { incrs, label: "step", labelSize: 16, labelFont: "12px sans-serif" });
  }

  // Curves are thinned at different steps, so each is read between its own points.
  function resampled(points, steps, log) {
    let at = 0;
    return steps.map((step) => {
      while (at < points.length && points[at][0] < step) at++;
      if (at === points.length) return null;
      const [[x0, y0], [x1, y1]] = [points[Math.max(0, at - 1)], points[at]];
      const [a, b] = [plottable(y0, log), plottable(y1, log)];
      return x1 === step ? b : a === null || b === null || x0 === x1 ? null : a + ((b - a) * (step - x0)) / (x1 - x0);
    });
  }

  function drawFinals(chart, log) {
    const releases = chart.releases.filter((release) => release.values.length);
    const values = releases.map((release) => release.values.map((v) => plottable(v, log)).filter((v) => v !== null).sort((a, b) => a - b));
    const drawMarks = ({ ctx, bbox, valToPos }) => {
      const size = 4 * devicePixelRatio;
      ctx.save();
      ctx.lineWidth = 1.6 * devicePixelRatio;
      releases.forEach((release, i) => {
        ctx.strokeStyle = tone(release.status);
        const broken = release.values.filter((v) => typeof v !== "number");
        if (broken.length) {
          [ctx.fillStyle, ctx.textAlign, ctx.textBaseline] = [tone(release.status), "center", "top"];
          ctx.fillText(broken[0], valToPos(i, "x", true), bbox.top);
        }
        for (const value of values[i]) {
          const [x, y] = [valToPos(i, "x", true), valToPos(value, "y", true)];
          const cross = `M${x - size} ${y - size}l${2 * size} ${2 * size}m0 ${-2 * size}l${-2 * size} ${2 * size}`;
          const ring = `M${x - size} ${y}a${size} ${size} 0 1 0 0 -0.01`;
          const square = `M${x - size} ${y - size}h${2 * size}v${2 * size}h${-2 * size}z`;
          ctx.stroke(new Path2D({ good: ring, bad: cross }[release.status] ?? square));
        }
      });
      ctx.restore();
    };
    const edge = { width: 0, points: { show: false }, class: "edge" };
    const series = [
      { label: "release", value: (_, i) => (releases[i] ? `${releases[i].version} (${releases[i].status})` : "–") },
      { label: "median (○ good, × bad)", width: 0, points: { show: false }, value: (_, v) => number(v) },
      edge,
      edge,
    ];
    const data = [releases.map((_, i) => i), ...[median, (v) => v.at(-1), (v) => v[0]].map((pick) => values.map((v) => (v.length ? pick(v) : null)))];
    const names = { incrs: [1, 2, 3, 5, 10, 20, 50, 100], space: 46, values: (_, ticks) => ticks.map((i) => releases[i]?.version ?? "") };
    const options = { series, xRange: [-0.5, releases.length - 0.5], hooks: { draw: [drawMarks] }, cursor: { drag: { x: false } } };
    plot(byId("finals"), log, options, data, names);
  }

  function draw() {
    const text = byId("chart-data").textContent;
    const charts = JSON.parse(text);
    const chart = charts[byId("metric").value] ?? Object.values(charts)[0];
    const all = [...chart.curves.flatMap((curve) => curve.points.map(([, value]) => value)), ...chart.releases.flatMap((r) => r.values)];
    byId("log").disabled = all.some((value) => value < 0) || !all.some((value) => value > 0);
    const log = byId("log").checked && !byId("log").disabled;
    const state = [text, chart.curve_metric, log, innerWidth, colour("text")].join();
    if (state === drawn) return;
    drawn = state;
    plots.forEach((each) => each.destroy());
    plots = [];
    const hasCurves = chart.curves.some((curve) => curve.points.length > 1);
    const hasFinals = chart.releases.some((release) => release.values.length);
    byId("chart-notes").textContent = notes(chart, all, log, hasCurves).filter(Boolean).join(" ");
    byId("charts").hidden = !hasCurves && !hasFinals;
    byId("curves").parentElement.hidden = !hasCurves;
    byId("finals").parentElement.hidden = !hasFinals;
    byId("metric").parentElement.hidden = !byId("metric").value;
    if (hasCurves) drawCurves(chart, log);
    if (hasFinals) drawFinals(chart, log);
  }

  byId("metric").addEventListener("change", ({ target }) => {
    if (target.value in JSON.parse(byId("chart-data").textContent)) return draw();
    history.replaceState(null, "", `?${new URLSearchParams({ metric: target.value })}`);
    document.dispatchEvent(new Event("metric"));
  });
  byId("log").addEventListener("change", draw);
  document.addEventListener("refreshed", draw);
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  draw();
})();
