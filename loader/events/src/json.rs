//! Events as JSON lines.

use policy_format::text::quote;
use time::OffsetDateTime;

/// An event that happens now. Each value is JSON already; none is `null`.
pub fn json_line(event: &str, fields: &[(&str, Option<String>)]) -> String {
    let time = rfc3339(OffsetDateTime::now_utc());
    let mut line = format!("{{\"time\":\"{time}\",\"event\":{}", quote(event));
    for (key, value) in fields {
        line += &format!(",\"{key}\":{}", value.as_deref().unwrap_or("null"));
    }
    line + "}\n"
}

fn rfc3339(time: OffsetDateTime) -> String {
    let (hour, minute, second, milli) = time.to_hms_milli();
    let date = time.date();
    format!("{date}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z")
}
