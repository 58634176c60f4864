import { figure } from './result.ts';

export interface Panel {
  title: string;
  bars: { label: string; value: number }[];
}

const [PANEL_WIDTH, PANEL_HEIGHT, LABEL_WIDTH, LONGEST_BAR, ROW_HEIGHT, MARGIN] = [420, 140, 140, 210, 24, 16];

function drawPanel({ title, bars }: Panel, position: number): string[] {
  const left = MARGIN + (position % 2) * PANEL_WIDTH;
  const top = MARGIN + Math.floor(position / 2) * PANEL_HEIGHT;
  const largest = Math.max(...bars.map(({ value }) => value));
  const drawn = bars.flatMap(({ label, value }, row) => {
    const [x, y] = [left + LABEL_WIDTH, top + (row + 1) * ROW_HEIGHT];
    const width = Math.round((Math.max(value, 0) / largest) * LONGEST_BAR);
    return [
      `<text x="${left}" y="${y + 13}">${label}</text>`,
      `<rect x="${x}" y="${y}" width="${width}" height="17" fill="${label === 'Blackstart' ? '#0b62c4' : '#a5aeb8'}"/>`,
      `<text x="${x + width + 6}" y="${y + 13}">${figure(value)}</text>`,
    ];
  });
  return [`<text x="${left}" y="${top + 12}" font-weight="bold">${title}</text>`, ...drawn];
}

/** Bar charts, two abreast, each from zero. The background is drawn so that they can be read on a dark page. */
export function drawChart(panels: Panel[]): string {
  const size = `width="${2 * PANEL_WIDTH + MARGIN}" height="${Math.ceil(panels.length / 2) * PANEL_HEIGHT + MARGIN}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13" fill="#1f2328">`,
    '<title>Blackstart beside other proxies that have just started, at 20 reviews a second. Shorter is better.</title>',
    `<rect ${size} fill="#fff"/>`,
    ...panels.flatMap(drawPanel),
    '</svg>\n',
  ].join('\n');
}
