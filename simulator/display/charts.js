// What the live page's charts and the report's have in common.
// Both space ticks evenly, so that nights and weekends take no room, and label them with times.

var shared = {
  // On a touch screen a swipe must scroll the page, and not draw a box to zoom into.
  dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",

  // ticks ascend, and labels are theirs: "2024-01-02" or "2024-01-02 09:30:00".
  datedAxis(ticks, labels, [low, high], pixels) {
    // One point past each end is counted in, since the range may lie between two points.
    const first = Math.max(0, ticks.findLastIndex((tick) => tick <= low));
    const beyond = ticks.findIndex((tick) => tick >= high);
    const last = beyond < 0 ? ticks.length - 1 : beyond;
    const count = Math.max(2, Math.floor(pixels / 125));
    const even = Array.from({ length: count }, (_, i) => first + ((last - first) * (i + 0.5)) / count);
    const places = last < first ? [] : [...new Set(even.map(Math.round))];
    const chosen = places.map((place) => labels[place]);
    const parts = (end) => chosen.map((label) => label.slice(0, end));
    const end = [10, 16, 19].find((end) => new Set(parts(end)).size === Math.max(2, chosen.length));
    // A date is given where it changes, under the time.
    const ticktext = parts(end).map((label, i) => {
      const [date, time] = label.split(" ");
      if (!time) return date;
      return chosen[i - 1]?.startsWith(date) ? time : `${time}<br>${date}`;
    });
    return { tickmode: "array", tickvals: places.map((place) => ticks[place]), ticktext, tickangle: 0 };
  },

  // Call it once, on a chart that is drawn. points() gives the chart's {ticks, labels}.
  keepDated(chart, points) {
    const relabel = () => {
      const { ticks, labels } = points();
      const axis = shared.datedAxis(ticks, labels, chart.layout.xaxis.range, chart.clientWidth);
      if (String(axis.tickvals) === String(chart.layout.xaxis.tickvals)) return;
      const changes = Object.entries(axis).map(([key, value]) => [`xaxis.${key}`, value]);
      Plotly.relayout(chart, Object.fromEntries(changes));
    };
    chart.on("plotly_relayout", relabel);
    relabel();
  },
};
