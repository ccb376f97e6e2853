//! Samples in, Markdown tables of their medians out.

use std::collections::HashMap;

use crate::contender::Kind;
use crate::trial::{Metric, Sample};

/// The ratios to the better peer that one and two shards must reach.
pub type Targets = [f64; 2];

#[derive(Default)]
pub struct Results {
    rows: Vec<Row>,
}

struct Row {
    work: String,
    targets: Option<Targets>,
    samples: HashMap<(Kind, Metric), Vec<f64>>,
}

impl Results {
    pub fn add(&mut self, kind: Kind, sample: Sample) {
        let known = self.rows.iter().position(|row| row.work == sample.work);
        let index = known.unwrap_or_else(|| {
            // Variants, which differ after a colon, stay together.
            let family = |work: &str| work.split(':').next().map(str::to_owned);
            let last = self.rows.iter().rposition(|row| family(&row.work) == family(&sample.work));
            let index = last.map_or(self.rows.len(), |last| last + 1);
            self.rows.insert(
                index,
                Row { work: sample.work, targets: sample.targets, samples: HashMap::new() },
            );
            index
        });
        self.rows[index].samples.entry((kind, sample.metric)).or_default().push(sample.value);
    }

    /// A table for each metric that has samples. `judged` says whether the rows' targets apply.
    pub fn tables(&self, metrics: &[Metric], kinds: &[Kind], judged: bool) -> String {
        let mut text = String::new();
        for (index, &metric) in metrics.iter().enumerate() {
            let rows: Vec<_> = self.rows.iter().filter(|row| row.has(metric)).collect();
            let is_first = |row: &Row| !metrics[..index].iter().any(|&earlier| row.has(earlier));
            let judged = judged && rows.iter().any(|row| row.targets.is_some() && is_first(row));
            if !rows.is_empty() {
                text = text + "\n" + &Self::table(&rows, metric, kinds, judged);
            }
        }
        text
    }

    fn table(rows: &[&Row], metric: Metric, kinds: &[Kind], judged: bool) -> String {
        let has_peer = kinds.iter().any(|kind| kind.is_peer());
        let compared: Vec<_> = kinds.iter().filter(|kind| has_peer && !kind.is_peer()).collect();
        let shows_generator =
            metric == Metric::PerSecond && rows.iter().any(|row| row.has(Metric::GeneratorBusy));

        let mut head = vec![heading(metric).to_owned()];
        head.extend(kinds.iter().map(Kind::to_string));
        for kind in &compared {
            head.push(format!("Ratio, {kind}"));
            head.extend(judged.then(|| "Target".to_owned()));
        }
        head.extend(shows_generator.then(|| "Generator busy".to_owned()));

        let mut lines = vec![head];
        for row in rows {
            let mut cells = vec![row.work.clone()];
            cells.extend(kinds.iter().map(|&kind| or_dash(row.median(kind, metric).map(figure))));
            for &&kind in &compared {
                cells.push(or_dash(row.ratio(kind, metric).map(|ratio| format!("{ratio:.2}x"))));
                cells.extend(judged.then(|| row.verdict(kind, metric).unwrap_or_default()));
            }
            if shows_generator {
                let shares = kinds.iter().filter_map(|&k| row.median(k, Metric::GeneratorBusy));
                let most = shares.reduce(f64::max);
                cells.push(or_dash(most.map(|share| format!("{:.0}%", share * 100.0))));
            }
            lines.push(cells);
        }
        markdown(&lines)
    }
}

impl Row {
    fn has(&self, metric: Metric) -> bool {
        self.samples.keys().any(|&(_, sampled)| sampled == metric)
    }

    fn median(&self, kind: Kind, metric: Metric) -> Option<f64> {
        let mut values = self.samples.get(&(kind, metric))?.clone();
        values.sort_by(f64::total_cmp);
        Some(values[values.len() / 2].midpoint(values[(values.len() - 1) / 2]))
    }

    /// Speed as a multiple of the better peer's, or memory as a fraction of it.
    fn ratio(&self, kind: Kind, metric: Metric) -> Option<f64> {
        let ours = self.median(kind, metric)?;
        let peers = [Kind::Redis, Kind::Valkey].into_iter().filter_map(|k| self.median(k, metric));
        Some(match metric {
            Metric::CpuNanos | Metric::Millis => peers.reduce(f64::min)? / ours,
            Metric::PerSecond | Metric::GeneratorBusy => ours / peers.reduce(f64::max)?,
            Metric::ResidentBytes | Metric::GrowthPercent => ours / peers.reduce(f64::min)?,
        })
    }

    fn verdict(&self, kind: Kind, metric: Metric) -> Option<String> {
        let target = self.targets?[usize::from(kind == Kind::TwoShards)];
        let (met, unit) = match metric {
            Metric::GrowthPercent => (self.median(kind, metric)? < target, "%"),
            Metric::ResidentBytes => (self.ratio(kind, metric)? <= target, "x"),
            _ => (self.ratio(kind, metric)? >= target, "x"),
        };
        Some(format!("{target}{unit} {}", if met { "met" } else { "MISSED" }))
    }
}

fn heading(metric: Metric) -> &'static str {
    match metric {
        Metric::CpuNanos => "Server CPU per operation, ns",
        Metric::PerSecond => "Operations per second",
        Metric::ResidentBytes => "Resident bytes per item",
        Metric::GrowthPercent => "Peak growth of memory, %",
        Metric::Millis => "Milliseconds",
        Metric::GeneratorBusy => "Generator busy",
    }
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
}

fn figure(value: f64) -> String {
    if value < 100.0 { format!("{value:.1}") } else { with_commas(value.round() as u64) }
}

pub fn with_commas(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Padded, so that it reads as well in a terminal as when rendered.
fn markdown(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().map(|cells| cells[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
    let render = |cells: &Vec<String>| {
        let figures = cells.iter().zip(&widths).skip(1).map(|(c, &w)| format!(" {c:>w$} |"));
        format!("| {:<1$} |{2}\n", cells[0], widths[0], figures.collect::<String>())
    };
    let mut rule: Vec<_> = widths.iter().map(|width| "-".repeat(width - 1) + ":").collect();
    rule[0] = "-".repeat(widths[0]);
    [&lines[0], &rule].into_iter().chain(&lines[1..]).map(render).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_line(metric: Metric, targets: Targets) -> String {
        let kinds = [Kind::Redis, Kind::Valkey, Kind::OneShard, Kind::TwoShards];
        let mut results = Results::default();
        for (kind, median) in kinds.into_iter().zip([2_000.0, 4_000.0, 500.0, 1_000.0]) {
            for value in [median * 9.0, median, median / 2.0] {
                results.add(
                    kind,
                    Sample { work: "w".to_owned(), targets: Some(targets), metric, value },
                );
            }
        }
        let table = results.tables(&[metric], &kinds, true);
        table
            .lines()
            .last()
            .unwrap()
            .replace('|', "")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn medians_are_judged_against_the_better_peer() {
        let verdicts = [
            (Metric::CpuNanos, [3.0, 3.0], "4.00x 3x met 2.00x 3x MISSED"),
            (Metric::ResidentBytes, [0.3, 0.3], "0.25x 0.3x met 0.50x 0.3x MISSED"),
            (Metric::PerSecond, [1.0, 0.2], "0.12x 1x MISSED 0.25x 0.2x met"),
            (Metric::Millis, [2.0, 2.5], "4.00x 2x met 2.00x 2.5x MISSED"),
            (Metric::GrowthPercent, [600.0, 600.0], "0.25x 600% met 0.50x 600% MISSED"),
        ];
        for (metric, targets, verdict) in verdicts {
            assert_eq!(last_line(metric, targets), format!("w 2,000 4,000 500 1,000 {verdict}"));
        }
    }
}
