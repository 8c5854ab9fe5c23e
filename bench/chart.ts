// Draws the rate ratios in a results file as a bar chart: tsx bench/chart.ts RESULTS.json CHART.svg
import { readFileSync, writeFileSync } from 'node:fs';
import type { RowResult } from './harness/rounds.ts';

const WIDTH = 860;
const LABEL_WIDTH = 400;
const PLOT_WIDTH = 400;
const TOP = 44;
const ROW_HEIGHT = 26;

interface Bar {
  title: string;
  ratio: number;
}

function text(x: number, y: number, anchor: string, content: string): string {
  const escaped = content.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
  return `<text x="${x}" y="${y}" text-anchor="${anchor}">${escaped}</text>`;
}

function draw(bars: Bar[], heading: string): string {
  const largest = Math.max(1, ...bars.map((bar) => bar.ratio));
  const lengthOf = (ratio: number) => Math.round((ratio / largest) * PLOT_WIDTH);
  const bottom = TOP + bars.length * ROW_HEIGHT;
  const parity = LABEL_WIDTH + lengthOf(1);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 28}" font-family="sans-serif" font-size="13" fill="#1f2328">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    `<g font-weight="bold">${text(WIDTH / 2, 24, 'middle', heading)}</g>`,
    ...bars.flatMap(({ title, ratio }, index) => {
      const y = TOP + index * ROW_HEIGHT;
      const colour = ratio >= 1 ? '#2f6f9f' : '#c2571a';
      return [
        text(LABEL_WIDTH - 10, y + 14, 'end', title),
        `<rect x="${LABEL_WIDTH}" y="${y}" width="${lengthOf(ratio)}" height="18" fill="${colour}"/>`,
        text(LABEL_WIDTH + lengthOf(Math.max(1, ratio)) + 6, y + 14, 'start', `${ratio.toFixed(2)}x`),
      ];
    }),
    `<path d="M${parity} ${TOP - 6}V${bottom}" stroke="#1f2328" stroke-dasharray="3 3"/>`,
    text(parity, bottom + 16, 'middle', 'equal'),
    '</svg>\n',
  ].join('\n');
}

const [resultsPath, chartPath] = process.argv.slice(2);
if (!chartPath) {
  console.error('usage: tsx bench/chart.ts RESULTS.json CHART.svg');
  process.exit(2);
}
const results: { versions: Record<string, string>; rows: RowResult[] } = JSON.parse(
  readFileSync(resultsPath, 'utf8'),
);
const bars = results.rows.flatMap(({ title, sides, figures: [figure] }) =>
  sides[1]?.label === 'nats-server' && figure.unit === '/s' && figure.ratio
    ? { title, ratio: figure.ratio }
    : [],
);
if (bars.length === 0) {
  console.error(`${resultsPath} has no rate that was measured beside nats-server`);
  process.exit(2);
}
const heading = `Messages a second: Godwit over nats-server ${results.versions['nats-server']}`;
writeFileSync(chartPath, draw(bars, heading));
