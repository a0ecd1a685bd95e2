//! Events as JSON lines.

use policy_format::text::quote;
use time::OffsetDateTime;

/// An event that happens now. Each value is JSON already; none is `null`.
pub fn json_line(event: &str, fields: &[(&str, Option<String>)]) -> String {
    let time = rfc3339(std::time::UNIX_EPOCH.elapsed().unwrap_or_default());
    let mut line = format!("{{\"time\":\"{time}\",\"event\":{}", quote(event));
    for (key, value) in fields {
        line += &format!(",\"{key}\":{}", value.as_deref().unwrap_or("null"));
    }
    line + "}\n"
}

/// `time` is since 1970.
pub fn rfc3339(time: std::time::Duration) -> String {
    let time = OffsetDateTime::UNIX_EPOCH.saturating_add(time.try_into().unwrap_or_default());
    let (hour, minute, second, milli) = time.to_hms_milli();
    let date = time.date();
    format!("{date}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z")
}
