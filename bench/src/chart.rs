//! The chart of start-up times.

use crate::report::Row;

const LABELS: f64 = 250.0;
const LONGEST: f64 = 380.0;
const STEP: usize = 26;

pub fn svg(rows: &[Row]) -> String {
    let pairs: Vec<_> = rows.iter().filter_map(Row::bars).collect();
    let mut bars: Vec<_> = pairs.iter().map(|[own, _]| *own).collect();
    bars.extend(pairs.first().map(|[_, baseline]| *baseline));
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    // The slowest would flatten all the others, so its bar is cut off.
    let scale = LONGEST / bars.iter().rev().nth(1).map_or(1.0, |bar| bar.1 * 1.2);
    let height = STEP * bars.len() + 44;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='22' font-weight='bold'>Time to start and end a program</text>\n"
    );
    for (index, (label, seconds)) in bars.into_iter().enumerate() {
        let (top, length) = (36 + STEP * index, (seconds * scale).min(LONGEST));
        let colour = if label.starts_with("sandbox-load") {
            "#1b6ca8"
        } else {
            "#9aa3ab"
        };
        let cut = if seconds * scale > LONGEST {
            " (cut off)"
        } else {
            ""
        };
        let (line, label_end, figure) = (top + 14, LABELS - 8.0, LABELS + length + 6.0);
        svg += &format!(
            "<text x='{label_end}' y='{line}' text-anchor='end'>{label}</text>\
             <rect x='{LABELS}' y='{top}' width='{length:.0}' height='18' fill='{colour}'/>\
             <text x='{figure:.0}' y='{line}'>{:.1} ms{cut}</text>\n",
            seconds * 1e3
        );
    }
    svg + "</svg>\n"
}
