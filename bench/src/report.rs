//! The table, and its place in the documentation.

use crate::Result;
use std::fs;
use std::path::Path;

const BEGIN: &str = "<!-- bench/run --write: begin -->\n";
const END: &str = "<!-- bench/run --write: end -->\n";

/// A bound on a row's ratio.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    Information,
}

/// Writes a figure with its unit.
pub type Unit = fn(f64) -> String;
pub const MILLISECONDS: Unit = |seconds| format!("{:.2} ms", seconds * 1e3);
pub const MICROSECONDS: Unit = |seconds| format!("{:.0} µs", seconds * 1e6);
pub const GIGABYTES_PER_SECOND: Unit = |rate| format!("{:.2} GB/s", rate / 1e9);
pub const MEBIBYTES: Unit = |bytes| format!("{:.2} MiB", bytes / f64::from(1 << 20));

/// What a figure is divided by.
#[derive(Clone, Copy)]
pub struct Baseline {
    name: &'static str,
    figure: f64,
    unit: Unit,
}

impl Baseline {
    pub fn new(name: &'static str, figure: f64, unit: Unit) -> Baseline {
        Baseline { name, figure, unit }
    }

    pub fn row(self, what: impl Into<String>, figure: f64, target: Target) -> Row {
        Row {
            what: what.into(),
            figure,
            baseline: self,
            target,
            label: None,
        }
    }
}

pub struct Row {
    what: String,
    figure: f64,
    baseline: Baseline,
    target: Target,
    label: Option<&'static str>,
}

impl Row {
    /// Puts the row into the chart.
    pub fn charted(self, label: &'static str) -> Row {
        let label = Some(label);
        Row { label, ..self }
    }

    /// Its bar in the chart and that of its baseline, as labels and figures.
    pub fn bars(&self) -> Option<[(&'static str, f64); 2]> {
        Some([
            (self.label?, self.figure),
            (self.baseline.name, self.baseline.figure),
        ])
    }

    fn ratio(&self) -> f64 {
        self.figure / self.baseline.figure
    }

    pub fn is_missed(&self) -> bool {
        match self.target {
            Target::AtMost(bound) => self.ratio() > bound,
            Target::AtLeast(bound) => self.ratio() < bound,
            Target::Information => false,
        }
    }

    fn line(&self) -> String {
        let met = if self.is_missed() { "**no**" } else { "yes" };
        let verdict = match self.target {
            Target::AtMost(bound) => format!("≤ {bound:.2}× | {met}"),
            Target::AtLeast(bound) => format!("≥ {bound:.2}× | {met}"),
            Target::Information => "|".into(),
        };
        let Baseline { name, figure, unit } = self.baseline;
        let (own, beside, ratio) = (unit(self.figure), unit(figure), self.ratio());
        format!(
            "| {} | {own} | {name}, {beside} | {ratio:.3}× | {verdict} |\n",
            self.what
        )
    }
}

pub fn table(rows: &[Row]) -> String {
    let lines: String = rows.iter().map(Row::line).collect();
    format!("| What | Figure | Beside | Ratio | Target | Met |\n|---|--:|---|--:|---|---|\n{lines}")
}

/// Replaces what lies between the markers in `page`.
pub fn write(page: &Path, text: &str) -> Result<()> {
    let new = replace(&fs::read_to_string(page)?, text);
    Ok(fs::write(
        page,
        new.ok_or(format!("{} lacks the table's markers", page.display()))?,
    )?)
}

fn replace(page: &str, text: &str) -> Option<String> {
    let (before, rest) = page.split_once(BEGIN)?;
    let (_, after) = rest.split_once(END)?;
    Some([before, BEGIN, text, END, after].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_bounds_the_ratio() {
        let row = |figure, target| Baseline::new("peer", 4.0, MILLISECONDS).row("", figure, target);
        assert!(!row(2.0, Target::AtMost(0.5)).is_missed());
        assert!(row(2.001, Target::AtMost(0.5)).is_missed());
        assert!(!row(2.0, Target::AtLeast(0.5)).is_missed());
        assert!(row(1.999, Target::AtLeast(0.5)).is_missed());
    }

    #[test]
    fn only_the_text_between_the_markers_is_replaced() {
        let page = |table| format!("above\n{BEGIN}{table}{END}below\n");
        assert_eq!(replace(&page("old\n"), "new\n"), Some(page("new\n")));
        assert_eq!(replace("no markers\n", "new\n"), None);
    }
}
