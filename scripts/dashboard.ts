import {
  BigValueColorMode,
  BigValueGraphMode,
  BigValueTextMode,
  ReduceDataOptionsBuilder,
  TooltipDisplayMode,
  VizLegendOptionsBuilder,
  VizTooltipOptionsBuilder,
} from '@grafana/grafana-foundation-sdk/common';
import {
  type Dashboard,
  DashboardBuilder,
  DatasourceVariableBuilder,
  MappingType,
  QueryVariableBuilder,
  RowBuilder,
  ThresholdsConfigBuilder,
  ThresholdsMode,
  VariableRefresh,
} from '@grafana/grafana-foundation-sdk/dashboard';
import { DataqueryBuilder } from '@grafana/grafana-foundation-sdk/prometheus';
import { PanelBuilder as StatBuilder } from '@grafana/grafana-foundation-sdk/stat';
import { PanelBuilder as TimeSeriesBuilder } from '@grafana/grafana-foundation-sdk/timeseries';
import { type Panel, ROWS } from './dashboard-panels.ts';

const HEIGHT = 7;
// biome-ignore lint/suspicious/noTemplateCurlyInString: a variable of Grafana's
const datasource = { type: 'prometheus', uid: '${datasource}' };

function statOf({ steps, words }: NonNullable<Panel['stat']>, legends: string[]): StatBuilder {
  const thresholds = steps.map(([value, color]) => ({ value, color }));
  const options = Object.fromEntries((words ?? []).map((text, value) => [value, { text }]));
  // Grafana leaves the name out where a panel has one value, and a legend that is a label can be all that it says.
  const isNamed = legends.some((legend) => legend.includes('{{'));
  return new StatBuilder()
    .colorMode(BigValueColorMode.Background)
    .graphMode(BigValueGraphMode.None)
    .textMode(isNamed ? BigValueTextMode.ValueAndName : BigValueTextMode.Auto)
    .reduceOptions(new ReduceDataOptionsBuilder().calcs(['lastNotNull']))
    .thresholds(new ThresholdsConfigBuilder().mode(ThresholdsMode.Absolute).steps(thresholds))
    .mappings(words ? [{ type: MappingType.ValueToText, options }] : []);
}

function timeSeries(): TimeSeriesBuilder {
  return new TimeSeriesBuilder()
    .min(0)
    .noValue('None')
    .legend(new VizLegendOptionsBuilder().showLegend(true))
    .tooltip(new VizTooltipOptionsBuilder().mode(TooltipDisplayMode.Multi));
}

function panelOf({ title, description, queries, width, unit = 'short', stat }: Panel): StatBuilder | TimeSeriesBuilder {
  const targets = Object.entries(queries).map(([legend, expr], index) => {
    const query = new DataqueryBuilder().refId('ABCD'.charAt(index)).expr(expr).legendFormat(legend);
    return stat ? query.instant() : query.range();
  });
  return (stat ? statOf(stat, Object.keys(queries)) : timeSeries())
    .title(title)
    .description(description)
    .datasource(datasource)
    .span(width)
    .height(HEIGHT)
    .unit(unit)
    .targets(targets);
}

export function dashboard(): Dashboard {
  const engine = new QueryVariableBuilder('engine')
    .label('Engine')
    .datasource(datasource)
    .query('label_values(blackstart_fail_open_total, engine)')
    .refresh(VariableRefresh.OnTimeRangeChanged)
    .multi(true)
    .includeAll(true)
    .allValue('.*')
    .current({ text: 'All', value: '$__all' });
  const builder = new DashboardBuilder('Blackstart')
    .uid('blackstart')
    .tags(['kubernetes', 'admission'])
    .refresh('30s')
    .time({ from: 'now-24h', to: 'now' })
    .withVariable(new DatasourceVariableBuilder('datasource').label('Data source').type('prometheus'))
    .withVariable(engine);
  let id = 0;
  for (const [title, panels] of Object.entries(ROWS)) {
    builder.withRow(new RowBuilder(title).id(++id));
    for (const panel of panels) builder.withPanel(panelOf(panel).id(++id));
  }
  return builder.build();
}
